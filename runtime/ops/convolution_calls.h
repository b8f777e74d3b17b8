// One rank's share of any convolution, as calls of the kernels for images and for matrices.
#pragma once

#include "runtime/ops/window.h"

namespace weft {

// x[n, axes..., c], w[window..., c, f] and y[n, axes..., f], or their gradients. With groups, each
// has them as one more dimension, before its c or f.
template <class T>
struct Convolved {
  T x, w, y;
};

// From the two operands of a pass and its result.
template <class T>
Convolved<T> convolved(kernels::Convolution::Pass pass, const T& first, const T& second,
                       const T& result) {
  using enum kernels::Convolution::Pass;
  if (pass == forward) return {first, second, result};
  if (pass == input_gradient) return {result, second, first};
  return {first, result, second};
}

// The view that the pass writes is dense.
void emit_convolution(Lowering& lowering, kernels::Convolution::Pass pass,
                      const std::vector<Slide>& slides, const Convolved<kernels::View>& views);

}  // namespace weft
