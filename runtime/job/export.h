// Writes a job's weights as transformers and PEFT read them.
#pragma once

#include <filesystem>

#include "runtime/cluster/cluster.h"
#include "runtime/job/job.h"

namespace weft {

struct Exporting {
  std::filesystem::path folder;
  bool adapter = false;  // The adapters alone. Otherwise they are merged into the weights.
  DType type = DType::f32;
  int64_t shard_bytes = INT64_MAX;
};

// Writes the job's `init`, with its config and the tokenizer where they apply. Gives the names of
// the files, on rank 0. Collective.
Names export_weights(Cluster& cluster, const Job& job, const Exporting& how);

}  // namespace weft
