#include "runtime/weights/order.h"

#include "runtime/graph/lowering.h"

namespace weft {

namespace {

// A strip of rows at a time, whose cache lines then serve several columns.
std::vector<float> transposed(const std::vector<float>& values, int64_t rows, int64_t cols) {
  constexpr int64_t kStrip = 16;
  std::vector<float> result(values.size());
  for (int64_t first = 0; first < rows; first += kStrip) {
    const int64_t end = std::min(first + kStrip, rows);
    for (int64_t col = 0; col < cols; ++col) {
      for (int64_t row = first; row < end; ++row)
        result[col * rows + row] = values[row * cols + col];
    }
  }
  return result;
}

}  // namespace

std::vector<float> reordered(std::vector<float> values, const Shape& shape, const Names& order) {
  if (order == shape.names() || values.empty()) return values;
  const Local local{&shape, {}, kernels::dense_view(0, DType::f32, shape.sizes())};
  kernels::View view = local.ordered(order);
  kernels::collapse({&view});
  if (view.rank() == 2) return transposed(values, view.extents[1], view.extents[0]);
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
