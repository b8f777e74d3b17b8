// Continues a run from its newest whole checkpoint.
#pragma once

#include <optional>

#include "runtime/data/dataset.h"
#include "runtime/train/checkpoint/manifest.h"
#include "runtime/train/engine.h"
#include "runtime/train/job.h"

namespace weft {

std::string fingerprint_text(const DataInfo& data);

// Loads the state, or gives nothing if the run has no checkpoint. Refuses, showing the difference,
// a job that would not continue the same run. Collective.
std::optional<RunState> resume(Cluster& cluster, const Job& job, const DataInfo& data,
                               Engine& engine);

}  // namespace weft
