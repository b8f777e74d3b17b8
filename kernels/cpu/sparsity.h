// When this back end skips zeros, which planning needs to know too.
#pragma once

#include "kernels/call.h"

namespace weft::kernels::cpu {

// The operand whose zeros a call can skip: a Gemm's first, or the dy of a convolution's gradient.
// Null for other calls, and for those too small to gain.
inline const View* skippable_operand(const Call& call) {
  if (std::holds_alternative<Gemm>(call.kernel)) {
    const View& a = call.inputs[0];
    const bool large =
        a.extents[1] >= 32 && a.extents[2] >= 64 && call.outputs[0].extents[2] >= 128;
    return large && a.elements() > 0 ? &a : nullptr;
  }
  const auto* convolution = std::get_if<Convolution>(&call.kernel);
  if (convolution == nullptr || convolution->pass == Convolution::Pass::forward) return nullptr;
  const bool of_input = convolution->pass == Convolution::Pass::input_gradient;
  const View& dy = call.inputs[of_input ? 0 : 1];
  const Extents& w = (of_input ? call.inputs[1] : call.outputs[0]).extents;
  const int64_t window_width = w[1] * w[2], filters = w[3];
  return window_width >= 96 && filters >= 48 && dy.elements() >= 64 * filters ? &dy : nullptr;
}

}  // namespace weft::kernels::cpu
