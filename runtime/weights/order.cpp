#include "runtime/weights/order.h"

#include "runtime/graph/lowering.h"

namespace weft {

std::vector<float> reordered(std::vector<float> values, const Shape& shape, const Names& order) {
  if (order == shape.names() || values.empty()) return values;
  const Local local{&shape, {}, kernels::dense_view(0, DType::f32, shape.sizes())};
  const kernels::View view = local.ordered(order);
  std::vector<float> result(values.size());
  std::vector<int64_t> index(view.rank());
  int64_t offset = 0;
  for (float& value : result) {
    value = values[offset];
    for (int d = view.rank() - 1; d >= 0; index[d--] = 0) {
      offset += view.strides[d];
      if (++index[d] < view.extents[d]) break;
      offset -= view.strides[d] * view.extents[d];
    }
  }
  return result;
}

}  // namespace weft
