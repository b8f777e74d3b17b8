// Command lines that run on GPUs: the machine's own if it has any, and otherwise emulated ones.
#pragma once

#include "tests/support/support.h"

namespace weft::test {

inline bool has_emulator() {
  return std::filesystem::exists(build_path("tests/lib/libweft_cuda_emulated.so"));
}

inline std::string with_emulated_gpus(int gpus) {
  return "env WEFT_BUILD_DIR=" + quote(build_path("")) + " " +
         quote(source_path("tests/emulator/with-gpus")) + " " + std::to_string(gpus) + " ";
}

// Goes before the program, and after a launcher. Real GPUs are shared if there are too few.
inline std::string with_gpus(int gpus) {
  return run("nvidia-smi -L").status == 0 ? "env WEFT_SHARE_GPU=1 " : with_emulated_gpus(gpus);
}

}  // namespace weft::test

#define SKIP_WITHOUT_CUDA() \
  if (!weft::test::has_emulator()) GTEST_SKIP() << "built without the CUDA toolkit"
