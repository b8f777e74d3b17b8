// Continues a run from its newest whole checkpoint.
#pragma once

#include <optional>

#include "runtime/checkpoint/manifest.h"
#include "runtime/data/dataset.h"
#include "runtime/engine/engine.h"
#include "runtime/job/job.h"

namespace weft {

// Loads the state, or gives nothing if the run has no checkpoint. Refuses, showing the difference,
// a job that would not continue the same run. Collective.
std::optional<RunState> resume(Cluster& cluster, const Job& job, const DataInfo& data,
                               Engine& engine);

int64_t last_step_of(const Settings& settings, const DataInfo& data);

// A note if the next step's learning rate is not what the saved run would have had, or else "".
std::string describe_rate_jump(const RunState& saved, const Settings& settings,
                               const DataInfo& data);

}  // namespace weft
