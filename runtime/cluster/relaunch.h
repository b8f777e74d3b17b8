// Starts this program again as ranks, and waits for them.
#pragma once

#include <string>
#include <vector>

#include "runtime/cluster/children.h"
#include "runtime/cluster/hearing.h"
#include "runtime/cluster/mpirun.h"

namespace weft {

struct RankLaunch {
  int ranks = 1;
  std::vector<std::string> argv;  // main's. The ranks get all of it but the first.
  std::vector<Host> hosts = {};   // With a slot for each rank. Without any, this host.
  // If given, the ranks are watched: when one is lost or silent for that long, the rest are killed,
  // and so is mpirun. The status is then kRetryStatus.
  std::optional<double> timeout = {};
};

// Runs the ranks once, through the linked MPI's own mpirun, and reports a failure that they have
// not. Ctrl-C, SIGTERM, SIGUSR1 and SIGHUP reach them as a request to save and stop, with all the
// time that they need; a second Ctrl-C ends them. Throws if there is no mpirun.
Ending run_ranks(Children& children, const RankLaunch& launch);

// The same for unwatched ranks of this host, and then exits with their status.
[[noreturn]] void relaunch(int ranks, const std::vector<std::string>& argv);

// Whether a person watches standard output. mpirun gives every rank a terminal even if its own
// output is a file, so isatty() cannot tell.
bool output_is_terminal();

// Call it before the first child is started.
void prepare_environment_for_ranks();

}  // namespace weft
