// Gives a test GPUs: real ones where there are some, and emulated ones otherwise.
#pragma once

#include <cstdlib>
#include <string>

#include "runtime/device/discovery.h"
#include "tests/gpu/emulated.h"

namespace weft::test {

inline int real_gpus() {
  static const int count = std::getenv("WEFT_CUDA_MODULE") == nullptr ? count_gpus() : 0;
  return count;
}

// The start of a command line whose ranks each get a GPU. They share real ones if they must.
inline std::string on_gpus(int ranks) {
  if (real_gpus() == 0) return on_emulated_gpus(ranks);
  return real_gpus() < ranks ? "env WEFT_SHARE_GPU=1 " : "";
}

// A GPU for this process.
inline std::unique_ptr<Device> open_gpu(Cluster& cluster) {
  if (real_gpus() == 0) setenv("WEFT_CUDA_MODULE", emulated_module().c_str(), /*overwrite=*/0);
  return open_device(cluster, DeviceChoice::cuda).device;
}

}  // namespace weft::test
