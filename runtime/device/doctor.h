// The checks of `weft doctor`: small programs with known answers, run on every rank's device.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "runtime/cluster/cluster.h"
#include "runtime/device/device.h"

namespace weft {

struct Finding {
  std::string check;  // "vector_add", "gemm", "all_reduce", "versions", "shared_memory"
  bool ok = true;
  std::string detail;  // What was measured, or what went wrong.
  std::string remedy;  // If it is not ok.
  double rate = 0;     // FLOP/s for gemm, and bus bytes per second for all_reduce.
};

struct RankFindings {
  int rank = 0;
  std::string host;
  std::string device;
  int64_t free_bytes = 0;
  std::vector<std::string> versions;
  std::vector<Finding> findings;
};

// One report for each rank, the same on all. It takes over the device's memory. Collective.
std::vector<RankFindings> examine(Cluster& cluster, Device& device);

}  // namespace weft
