// Command lines that run on emulated GPUs, whatever the machine has.
#pragma once

#include <string>

#include "tests/support/ranks.h"

namespace weft::test {

inline std::filesystem::path emulated_module() {
  return build_path("tests/lib/libweft_cuda_emulated.so");
}

inline std::string on_emulated_gpus(int count) {
  return "env WEFT_BUILD_DIR=" + quote(build_path("")) + " " +
         quote(source_path("tests/emulator/with-gpus")) + " " + std::to_string(count) + " ";
}

// See gpu_ranks.cpp.
inline std::string gpu_scenario(const std::string& name) {
  return quote(build_path("tests/bin/gpu_ranks")) + " " + name;
}

}  // namespace weft::test

#define SKIP_WITHOUT_EMULATOR()                                \
  if (!std::filesystem::exists(weft::test::emulated_module())) \
  GTEST_SKIP() << "this build has no GPU emulator"
