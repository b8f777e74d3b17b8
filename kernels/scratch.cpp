#include "kernels/cpu/scratch.h"
#include "kernels/call.h"
#include "kernels/cuda/steps/steps.h"

namespace weft::kernels {

int64_t scratch_bytes(const Call& call, Backend backend) {
  return backend == Backend::cpu ? cpu::scratch_bytes(call) : cuda::scratch_bytes(call);
}

}  // namespace weft::kernels
