// Compiles generated kernels with NVRTC, once each.
#pragma once

#include <string>
#include <unordered_map>

#include "kernels/cuda/status.h"

namespace weft::kernels::cuda {

// Machine code for compute capability `architecture` (90 for 9.0). For a GPU newer than NVRTC it
// is PTX, which the driver finishes. Needs no GPU.
std::string compile(const std::string& source, int architecture);

std::string nvrtc_version();

class GeneratedKernels {
 public:
  explicit GeneratedKernels(int architecture) : architecture_(architecture) {}

  // The kernel of a source from source_of(). It lives as long as this object.
  cudaKernel_t get(const std::string& source);

 private:
  struct Loaded {
    std::string code;  // The driver may read it as late as the first launch.
    Owned<cudaLibrary_t, cudaLibraryUnload> library;
    cudaKernel_t kernel = nullptr;
  };

  int architecture_;
  std::unordered_map<std::string, Loaded> loaded_;
};

}  // namespace weft::kernels::cuda
