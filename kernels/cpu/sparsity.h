// When this back end skips zeros, which planning needs to know too.
#pragma once

#include "kernels/call.h"

namespace weft::kernels::cpu {

// Whether a Gemm is large enough to gain by skipping the zeros of its first operand.
inline bool may_skip_zeros(const Call& gemm) {
  const Extents& a = gemm.inputs[0].extents;
  return a[1] >= 32 && a[2] >= 64 && gemm.outputs[0].extents[2] >= 128;
}

}  // namespace weft::kernels::cpu
