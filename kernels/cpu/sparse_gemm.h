// Gemm for an `a` with many zeros, as after a ReLU. It skips them, and is otherwise exact.
#pragma once

#include "kernels/cpu/matrices.h"

namespace weft::kernels::cpu {

Task sparse_gemm(const Loops& loops, const Matrices& matrices);

}  // namespace weft::kernels::cpu
