// Dense products by Eigen, for processors that have no register tile of weft's own.
#pragma once

#include "kernels/cpu/matrices.h"

namespace weft::kernels::cpu {

Task portable_gemm(const Matrices& matrices);

}  // namespace weft::kernels::cpu
