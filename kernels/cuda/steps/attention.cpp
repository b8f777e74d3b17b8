#include "kernels/cuda/steps/attention.h"

#include <algorithm>

#include "kernels/cuda/nest.h"

namespace weft::kernels::cuda {

int tensor_attention_depth(const Call& call) {
  const auto& attention = std::get<Attention>(call.kernel);
  const auto is_aligned = [](const View& view) {
    if (view.rank() != 4 || view.is_counter()) return true;
    int64_t starts = view.offset | view.extents[3];
    for (int d = 0; d < 3; ++d) starts |= view.extents[d] == 1 ? 0 : view.strides[d];
    return starts % kPack == 0;
  };
  const int64_t depth = call.inputs[0].extents[3];
  const bool suits = call.inputs[0].type == DType::bf16 && attention.scale > 0 && depth > 0 &&
                     std::all_of(call.inputs.begin(), call.inputs.end(), is_aligned) &&
                     std::all_of(call.outputs.begin(), call.outputs.end(), is_aligned);
  return !suits ? 0 : depth <= 64 ? 64 : 128;
}

}  // namespace weft::kernels::cuda
