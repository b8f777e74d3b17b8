// Turns SIGTERM, SIGUSR1, SIGINT and SIGHUP into a request to save and stop, which all ranks agree
// on.
#pragma once

#include <csignal>
#include <map>

#include "layouts/status.h"
#include "runtime/cluster/cluster.h"

namespace weft {

// Without SIGHUP if that is ignored, as under nohup.
std::vector<int> stop_signals();

// Catches the signals while it lives. A second SIGINT ends the process at once.
class StopRequests {
 public:
  explicit StopRequests(Cluster& cluster);
  ~StopRequests();
  StopRequests(const StopRequests&) = delete;
  StopRequests& operator=(const StopRequests&) = delete;

  // Whether any rank has had a signal. Collective, and meant to be called once a step.
  bool agreed();

  // The last of the signals that this process caught, or 0.
  static int caught();

 private:
  Cluster& cluster_;
  std::map<int, struct sigaction> previous_;
};

}  // namespace weft
