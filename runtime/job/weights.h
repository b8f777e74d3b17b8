// A model's weights in and out of files. Each rank reads its own slices, one tensor at a time.
#pragma once

#include <filesystem>

#include "runtime/engine/engine.h"
#include "runtime/job/job.h"

namespace weft {

// Loads the job's `init`, and says on stderr if it has tensors that the model lacks. With
// `may_renew_head`, a head that does not fit keeps its first values, with a note. Gives the
// provenance of the weights. Collective.
DataInfo load_weights(Cluster& cluster, const Job& job, Engine& engine,
                      bool may_renew_head = false);

// Writes the job's `init` as model.safetensors, with config.json and the tokenizer where they
// apply. Gives the names of the files.
Names export_weights(Cluster& cluster, const Job& job, const std::filesystem::path& folder);

}  // namespace weft
