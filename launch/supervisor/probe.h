// Finds out which hosts can run a rank now.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runtime/cluster/relaunch.h"

namespace weft {

struct HostState {
  std::optional<int> gpus;  // Nothing if it did not answer.
  std::string said;         // By ssh, the shell or mpirun, if it did not.
};

// Starts this program on each host by an mpirun of its own, which tries all that a job needs: the
// login, the link back, the program and the working folder. With `insists`, a host that fails is
// tried again until `seconds` are over. It gives up at a signal to stop.
std::vector<HostState> probe_hosts(Children& children, const std::vector<Host>& hosts,
                                   const std::vector<std::string>& argv, double seconds,
                                   bool insists);

}  // namespace weft
