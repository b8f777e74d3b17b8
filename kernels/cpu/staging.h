// Rewrites a call for kernels that know neither bf16 nor padding, by way of copies in its scratch.
#pragma once

#include "kernels/call.h"

namespace weft::kernels::cpu {

// Convolutions pack so many channels or filters side by side.
constexpr int64_t kPanel = 64;

struct Staged {
  std::vector<Call> calls;
  int64_t scratch_bytes = 0;
};

// Whether it is a Gemm of one dense row with one matrix, which has its own kernel.
bool multiplies_one_row(const Call& call);

// Whether it is a convolution for winograd.h. That has 3 x 3 windows in steps of one, and enough
// channels and pixels to pay for its transforms.
bool suits_winograd(const Call& call);

// In the result only Map, Reduce, Gather, ScatterAdd and the matrix of such a Gemm meet bf16, no
// Pool has sums, and each window of a convolution lies inside its image, the first one at its
// corner. But one that suits_winograd() keeps its padding, and if it reads filters, has room for
// their factors as a last output.
Staged staged_form(const Call& call);

}  // namespace weft::kernels::cpu
