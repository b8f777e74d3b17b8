// Comes before each of the back end's .cu files when the host's compiler builds them.
#pragma once

#include <cuda_runtime.h>

#include <cmath>

#include "tests/emulator/device_code.h"

namespace weft::emulator {
cudaError_t launch(const Kernel& kernel, dim3 grid, dim3 block, void** arguments,
                   size_t shared_bytes, cudaStream_t stream);
}

// A better match than the template in cuda_runtime.h. Here the type of the argument is still known,
// which nvcc would have told the runtime.
template <class Arguments>
cudaError_t cudaLaunchKernel(void (*kernel)(Arguments), dim3 grid, dim3 block, void** arguments,
                             size_t shared_bytes, cudaStream_t stream) {
  const auto call = [](const void* function, const void* argument) {
    const auto body = reinterpret_cast<void (*)(Arguments)>(const_cast<void*>(function));
    body(*static_cast<const Arguments*>(argument));
  };
  return weft::emulator::launch({call, reinterpret_cast<const void*>(kernel), sizeof(Arguments)},
                                grid, block, arguments, shared_bytes, stream);
}
