// A model's weights in and out of files. Each rank reads its own slices, one tensor at a time.
#pragma once

#include <filesystem>

#include "runtime/train/engine.h"
#include "runtime/train/job.h"

namespace weft {

// What a run remembers of the data that it was trained on. Empty for other weights.
struct Provenance {
  uint64_t fingerprint = 0;
  Names class_names;
  bool dark_background = true;
  double figure_share = 20.0 / 28;

  static Provenance of(const DataInfo& data);
  std::map<std::string, std::string> to_notes() const;
};

// The names of the classes in the checkpoint that training will resume or start from, if any.
Names former_class_names(const Settings& settings);

// Loads the job's `init`, and says on stderr if it has tensors that the model lacks. Collective.
Provenance load_weights(Cluster& cluster, const Job& job, Engine& engine);

// Writes the job's `init` as model.safetensors, with config.json and the tokenizer where they
// apply. Gives the names of the files.
Names export_weights(Cluster& cluster, const Job& job, const std::filesystem::path& folder);

// Copies the job's tokenizer, if it has one. Gives the names of the files.
Names copy_tokenizer(const Job& job, const std::filesystem::path& folder);

}  // namespace weft
