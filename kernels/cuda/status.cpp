#include "kernels/cuda/status.h"

#include "layouts/messages.h"
#include "layouts/status.h"

namespace weft::kernels::cuda {

void check(cudaError_t status, const char* doing) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Or the next library to look would take this error for its own.
  // Another GPU may not have these. The last two may also be a kernel's own fault, but are all that
  // a GPU which has dropped off its bus gives.
  const bool is_lost = status == cudaErrorECCUncorrectable ||
                       status == cudaErrorNvlinkUncorrectable ||
                       status == cudaErrorDevicesUnavailable || status == cudaErrorLaunchFailure ||
                       status == cudaErrorUnknown;
  throw StatusError(is_lost ? lost_status() : 1,
                    fmt::format("CUDA failed while {}: {} (error {})", doing,
                                cudaGetErrorString(status), static_cast<int>(status)));
}

}  // namespace weft::kernels::cuda
