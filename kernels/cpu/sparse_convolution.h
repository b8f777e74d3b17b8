// Convolution's gradients for a dy with many zeros: max-pooling over 2 x 2 leaves three in four.
// They share the work out and leave their results as the dense ones in convolution.cpp do.
#pragma once

#include "kernels/cpu/geometry.h"

namespace weft::kernels::cpu {

Task sparse_input_gradient(const Geometry& g, const Loops& loops, const float* dy, const float* w,
                           float* dx);
Task sparse_filter_gradient(const Geometry& g, const Loops& loops, const float* x, const float* dy);

}  // namespace weft::kernels::cpu
