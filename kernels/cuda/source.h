// Writes the CUDA source of a generated kernel: for a Map or a Reduce, or for a call that works on
// whole rows. Addresses, constants and keys are left to the kernel's arguments, so one kernel
// serves every layer and every rank.
#pragma once

#include <string>

#include "kernels/call.h"

namespace weft::kernels::cuda {

// The whole of a translation unit that defines the kernel kGeneratedKernel, for the call of a step.
std::string source_of(const Call& call);

constexpr const char* kGeneratedKernel = "weft_generated";

}  // namespace weft::kernels::cuda
