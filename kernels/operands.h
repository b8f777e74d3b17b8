// The views of a call by name, for the kernels whose flags decide which views there are. One that
// the call lacks is null. The call must outlive these.
#pragma once

#include "kernels/call.h"

namespace weft::kernels {

// Of a LayerNorm or a LayerNormGradient.
struct NormOperands {
  explicit NormOperands(const Call& call);

  const View *x{}, *gain{}, *bias{}, *y{}, *mean{}, *scale{};
  const View *dy{}, *addend{}, *dx{}, *dgain{}, *dbias{}, *sums{};
};

struct AttentionOperands {
  explicit AttentionOperands(const Call& call);

  // How many query heads share a key head.
  int64_t group() const { return k->extents[1] == 0 ? 1 : q->extents[1] / k->extents[1]; }

  const View *q{}, *k{}, *v{}, *out{}, *log_sum_exp{};
  const View *dout{}, *dq{}, *dk{}, *dv{}, *dbias{};
  const View *starts{}, *ends{}, *bias{}, *counter{}, *step{};
};

// The forward call that writes the `out` and `log_sum_exp` which a gradient of attention reads.
Call forward_call_of(Call gradient);

// The stride of dimension `d`, or 0 if its extent is 1, so that any index finds the one element.
inline int64_t repeating_stride(const View& view, int d) {
  return view.extents[d] == 1 ? 0 : view.strides[d];
}

}  // namespace weft::kernels
