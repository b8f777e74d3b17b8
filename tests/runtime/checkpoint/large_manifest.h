// The manifest of a GPT under FSDP with AdamW on many ranks, made in one process.
#pragma once

#include "layouts/messages.h"
#include "models/builtin.h"
#include "runtime/checkpoint/share_out.h"
#include "runtime/job/graphs.h"
#include "runtime/plan/strategies.h"

namespace weft::test {

class LargeJob {
 public:
  LargeJob(int layers, int embed, int ranks)
      : ranks_(ranks),
        job_(Job::for_training(catalog_,
                               {{{"model", "gpt2"},
                                 {"optimizer", "adamw"},
                                 {"layout", "fsdp"},
                                 {"batch", std::to_string(ranks)}},
                                {{"layers", layers}, {"embed", embed}, {"heads", embed / 128}}})) {
    spell_out_strategy(job_, ranks);
  }

  // As the compiler lays them out for that rank.
  std::vector<StoredTensor> tensors_of(int rank) const {
    return training_programs(job_, job_.target(ranks_, rank, kernels::Backend::cuda))
        .stored_tensors();
  }

  // No shard is written, so their entries get the widest values that they can have.
  std::string manifest(const std::vector<StoredTensor>& tensors) const {
    Manifest manifest;
    manifest.state.settings = job_.saved_settings();
    manifest.tensors = share_out(tensors);
    for (uint32_t rank = 0; rank < ranks_; ++rank)
      manifest.shards.push_back({rank, 100'000'000, UINT64_MAX, INT64_MAX});
    return encode_manifest(manifest);
  }

 private:
  Catalog catalog_{builtin_models()};
  int ranks_;
  Job job_;
};

}  // namespace weft::test
