// Gives a test GPUs: the machine's own if it has any, and otherwise emulated ones.
#pragma once

#include <cstdlib>
#include <string>

#include "runtime/device/discovery.h"
#include "tests/support/ranks.h"

namespace weft::test {

// That which the tests themselves were started under, or else the build's.
inline std::filesystem::path emulator() {
  const char* given = std::getenv("WEFT_CUDA_MODULE");
  return given != nullptr ? given : build_path("tests/lib/libweft_cuda_emulated.so");
}

inline int real_gpus() {
  static const int count = std::getenv("WEFT_CUDA_MODULE") == nullptr ? count_gpus() : 0;
  return count;
}

// These three go before a program or its launcher. A machine with one GPU refuses several ranks
// that leave the choice of device to weft, so a test of ranks on CPUs must say so.
constexpr const char* kWithoutGpus = "env CUDA_VISIBLE_DEVICES= ";

inline std::string on_emulated_gpus(int count) {
  return "env WEFT_BUILD_DIR=" + quote(emulator().parent_path() / "../..") + " " +
         quote(source_path("tests/emulator/with-gpus")) + " " + std::to_string(count) + " ";
}

// Each rank gets a GPU. They share real ones only if there are too few.
inline std::string on_gpus(int ranks) {
  if (real_gpus() == 0) return on_emulated_gpus(ranks);
  return real_gpus() < ranks ? "env WEFT_SHARE_GPU=1 " : "";
}

// A GPU for this process.
inline std::unique_ptr<Device> open_gpu(Cluster& cluster) {
  if (real_gpus() == 0) setenv("WEFT_CUDA_MODULE", emulator().c_str(), /*overwrite=*/0);
  return open_device(cluster, DeviceChoice::cuda).device;
}

// See tests/gpu/gpu_ranks.cpp.
inline std::string gpu_scenario(const std::string& name) {
  return quote(build_path("tests/bin/gpu_ranks")) + " " + name;
}

}  // namespace weft::test

#define SKIP_WITHOUT_EMULATOR()                         \
  if (!std::filesystem::exists(weft::test::emulator())) \
  GTEST_SKIP() << "built without the CUDA toolkit"

#define SKIP_WITHOUT_CUDA()                                                             \
  if (weft::test::real_gpus() == 0 && !std::filesystem::exists(weft::test::emulator())) \
  GTEST_SKIP() << "built without the CUDA toolkit"
