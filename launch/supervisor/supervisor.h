// --hosts and --restarts: this process starts the ranks, watches them, and starts them again.
#pragma once

#include <string>
#include <vector>

#include "runtime/cluster/mpirun.h"
#include "runtime/settings/settings.h"

namespace weft {

struct Supervision {
  std::vector<std::string> argv;
  std::vector<Host> hosts;  // Those that the mesh does not need are spares.
  int local_ranks = 1;      // Without hosts.
  int64_t restarts = 0;
};

// Gives the exit status. Nothing that it has started is left running.
int supervise(const Supervision& supervision, const Settings& settings);

}  // namespace weft
