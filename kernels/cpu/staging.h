// Rewrites a call for kernels that know neither bf16 nor padding, by way of copies in its scratch.
#pragma once

#include "kernels/call.h"

namespace weft::kernels::cpu {

struct Staged {
  std::vector<Call> calls;
  int64_t scratch_bytes = 0;
};

// Whether it is a Gemm of one dense row with one matrix, which has its own kernel.
bool multiplies_one_row(const Call& call);

// In the result only Map, Reduce, Gather, ScatterAdd and the matrix of such a Gemm meet bf16, no
// Pool has sums, and each window of a convolution lies inside its image, the first one at its
// corner.
Staged staged_form(const Call& call);

}  // namespace weft::kernels::cpu
