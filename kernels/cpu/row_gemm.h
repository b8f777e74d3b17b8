// A Gemm with a single row, as when a model generates a token. It reads b once, where it lies and
// in its own type.
#pragma once

#include "kernels/cpu/task.h"

namespace weft::kernels::cpu {

// For a call that multiplies_one_row(), after staging.
Tasks row_gemm(const Gemm& gemm, const Call& call, const Site& site);

}  // namespace weft::kernels::cpu
