// Makes a program ready on a GPU. Its first run is issued call by call, which lets NCCL connect and
// CUDA load the kernels. Each later run is one launch of a CUDA graph, collectives included.
#pragma once

#include "runtime/device/cuda/context.h"
#include "runtime/device/device.h"

namespace weft::cuda {

std::unique_ptr<Executable> make_executable(Context& context, const Program& program, bool profile);

}  // namespace weft::cuda
