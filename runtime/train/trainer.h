// A training run, from its folder and first weights to its summary.
#pragma once

#include "runtime/data/loader.h"
#include "runtime/engine/engine.h"
#include "runtime/job/job.h"

namespace weft {

// `engine` has the job's training_programs, and the caller holds the RunLock of its folder. Gives
// the exit status. Collective.
int train(Cluster& cluster, const Job& job, DataSource& data, Engine& engine);

}  // namespace weft
