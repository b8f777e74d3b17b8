// Which calls of attention weft's kernels for the tensor cores can take.
#pragma once

#include "kernels/call.h"

namespace weft::kernels::cuda {

// The depth to which those kernels pad this call's, or 0 if they cannot take it.
int tensor_attention_depth(const Call& call);

}  // namespace weft::kernels::cuda
