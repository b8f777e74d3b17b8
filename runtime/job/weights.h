// Loads a model's weights from files. Each rank reads its own slices, one tensor at a time.
#pragma once

#include <vector>

#include "runtime/engine/engine.h"
#include "runtime/job/job.h"
#include "runtime/weights/source.h"

namespace weft {

// Without the optimizer's state and a generating model's cache, which no file has.
std::vector<Variable> weights_of(const Job& job);

// A job without adapters of its own merges those that it finds.
WeightNames naming_for(const Job& job);

// Loads the job's `init`, and says on stderr if it has tensors that the model lacks. With
// `may_renew_head`, a head that does not fit keeps its first values, with a note. Gives the
// provenance of the weights. Collective.
DataInfo load_weights(Cluster& cluster, const Job& job, Engine& engine,
                      bool may_renew_head = false);

// Where the frozen weights of a job with --lora stay, so that its checkpoints leave them out: in
// the safetensors that it started from. Nothing if they are random or a run's, whose checkpoints
// come and go. `earlier` are the notes of the checkpoint in `run` that it was loaded from, if any.
std::optional<BaseWeights> base_for(const Job& job, const CheckpointNotes& earlier,
                                    const std::string& run);

}  // namespace weft
