// Whether a command starts its ranks itself, and how.
#pragma once

#include "launch/command.h"

namespace weft {

// --hosts and --hostfile, which every command that runs on a mesh takes.
std::vector<Argument> host_arguments();

// Returns if this process is to run the command: as a rank, or alone. Otherwise it starts the
// ranks, and exits with their status.
void start_ranks_if_needed(const Invocation& invocation, const Settings& settings,
                           const Names& argv);

}  // namespace weft
