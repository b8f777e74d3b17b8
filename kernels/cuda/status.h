// Checks the statuses of the CUDA runtime, and owns the handles of NVIDIA's libraries.
#pragma once

#include <cuda_runtime_api.h>

#include <memory>
#include <type_traits>

namespace weft::kernels::cuda {

// Throws Error unless all is well. `doing` completes "CUDA failed while ...".
void check(cudaError_t status, const char* doing);

// A failure to release is not reported: it follows an earlier error, which was.
template <auto kRelease>
struct Release {
  template <class T>
  void operator()(T* handle) const {
    kRelease(handle);
  }
};

template <class Handle, auto kRelease>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Release<kRelease>>;

}  // namespace weft::kernels::cuda
