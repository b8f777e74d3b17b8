// Finds this rank's device. WEFT_SHARE_GPU=1 lets several ranks take one GPU, for tests only.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "runtime/cluster/cluster.h"
#include "runtime/device/device.h"
#include "runtime/device/gpu_assignment.h"

namespace weft {

struct OpenedDevice {
  std::unique_ptr<Device> device;
  std::string why_cpu;  // If the choice was automatic and fell on the CPU.
  // For start-up, the same on all ranks: "gpu-a, ranks 0-1: Intel Xeon, 2 threads", then `why_cpu`.
  std::vector<std::string> lines;
};

// `threads` is for a CPU rank, and 0 means the cluster's default. Collective.
OpenedDevice open_device(Cluster& cluster, DeviceChoice choice, int threads = 0);

// The working GPUs that this process sees.
int count_gpus();

}  // namespace weft
