// Turns SIGTERM, SIGUSR1 and SIGINT into a request to save and stop, which all ranks agree on.
#pragma once

#include <array>
#include <csignal>

#include "runtime/cluster/cluster.h"

namespace weft {

// The exit status of a run that stopped early with a checkpoint saved: EX_TEMPFAIL.
constexpr int kStoppedStatus = 75;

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
  std::array<struct sigaction, 3> previous_{};
};

}  // namespace weft
