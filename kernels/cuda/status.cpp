#include "kernels/cuda/status.h"

#include "layouts/messages.h"

namespace weft::kernels::cuda {

void check(cudaError_t status, const char* doing) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Or the next library to look would take this error for its own.
  fail("CUDA failed while {}: {} (error {})", doing, cudaGetErrorString(status),
       static_cast<int>(status));
}

}  // namespace weft::kernels::cuda
