#include "kernels/cuda/steps/attention.h"

#include <algorithm>

#include "kernels/cuda/nest.h"
#include "kernels/operands.h"

namespace weft::kernels::cuda {

int tensor_attention_depth(const Call& call) {
  const auto& attention = std::get<Attention>(call.kernel);
  const AttentionOperands views(call);
  const auto is_aligned = [](const View* view) {
    if (view == nullptr) return true;
    int64_t starts = view->offset | view->extents[3];
    for (int d = 0; d < 3; ++d) starts |= repeating_stride(*view, d);
    return starts % kPack == 0;
  };
  const int64_t depth = call.inputs[0].extents[3];
  const auto of_heads = {views.q,    views.k,  views.v,  views.out,
                         views.dout, views.dq, views.dk, views.dv};
  const bool suits = views.q->type == DType::bf16 && attention.scale > 0 && depth > 0 &&
                     attention.pass != Attention::Pass::bias_gradient &&
                     std::ranges::all_of(of_heads, is_aligned);
  return !suits ? 0 : depth <= 64 ? 64 : 128;
}

}  // namespace weft::kernels::cuda
