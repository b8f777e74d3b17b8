// The arithmetic of batch norm in training. The layers keep the running statistics.
#pragma once

#include "runtime/ops/ops.h"

namespace weft {

struct BatchNormalized {
  Tensor y;
  Tensor mean, variance;  // For each channel. The variance is that of these very elements.
  Tensor count;           // How many elements each channel has, over all ranks.
};

// Over all dimensions that the gain lacks. The examples that fill a short batch are no part of the
// statistics.
BatchNormalized normalize_batch(const Scope& scope, Tensor x, Tensor gain, Tensor bias,
                                double epsilon);

}  // namespace weft
