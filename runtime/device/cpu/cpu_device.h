// The device of a CPU rank.
#pragma once

#include <memory>

#include "runtime/cluster/cluster.h"
#include "runtime/device/device.h"

namespace weft {

constexpr int kMaxThreads = 1024;

// Collective over all ranks. Its runs are over when launch() returns.
std::unique_ptr<Device> make_cpu_device(Cluster& cluster, int threads);

}  // namespace weft
