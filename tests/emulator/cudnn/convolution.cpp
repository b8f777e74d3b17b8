#include <algorithm>

#include "tests/emulator/cudnn/values.h"

namespace weft::emulator::cudnn {

void solve_convolution(const Node& geometry, std::array<Values, 3>& all, int result, bool tf32) {
  Values &x = all[0], &w = all[1], &y = all[2];
  const auto before = geometry.list<int64_t>(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS);
  const auto after = geometry.list<int64_t>(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS);
  const auto stride = geometry.list<int64_t>(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES);
  for (int d = 0; d < 2; ++d) {
    const int64_t room = x.extents[2 + d] + before[d] + after[d] - w.extents[2 + d];
    require(std::min(before[d], after[d]) >= 0 && y.extents[2 + d] == room / stride[d] + 1 &&
                x.extents[1] == w.extents[1] && y.extents[1] == w.extents[0],
            "the shapes of a convolution do not agree");
  }
  require(geometry.get<cudnnConvolutionMode_t>(CUDNN_ATTR_CONVOLUTION_CONV_MODE) ==
              CUDNN_CROSS_CORRELATION,
          "flipped filters are not emulated");
  // Each tap of the window, in each image, is a product with the pixels under it.
  const int64_t c = x.extents[1], k = y.extents[1], pixels = y.extents[2] * y.extents[3];
  const int64_t taps = w.extents[2] * w.extents[3];
  std::vector<float> under(c * pixels);
  for_each({x.extents[0], 1, w.extents[2], w.extents[3]}, [&](const Index& tap) {
    const auto pair_up = [&](auto visit) {
      float* next = under.data();
      for_each({1, c, y.extents[2], y.extents[3]}, [&](const Index& i) {
        const int64_t row = i[2] * stride[0] - before[0] + tap[2];
        const int64_t col = i[3] * stride[1] - before[1] + tap[3];
        if (row >= 0 && row < x.extents[2] && col >= 0 && col < x.extents[3]) {
          visit(x[{tap[0], i[1], row, col}], *next);
        }
        ++next;
      });
    };
    std::ranges::fill(under, 0);
    if (result != 0) pair_up([](float from, float& to) { to = from; });
    float* weights = &w[{0, 0, tap[2], tap[3]}];
    const Matrix of_w{weights, false, c * taps, taps}, of_x{under.data(), false, pixels, 1};
    const Matrix of_y{&y[{tap[0], 0, 0, 0}], false, pixels, 1};
    if (result == 2) add_product(of_w, of_x, of_y, k, pixels, c, tf32);
    if (result == 1) add_product(of_y, {under.data(), false, 1, pixels}, of_w, k, c, pixels, tf32);
    if (result != 0) return;
    add_product({weights, false, taps, c * taps}, of_y, of_x, c, pixels, k, tf32);
    pair_up([](float& to, float from) { to += from; });
  });
}

}  // namespace weft::emulator::cudnn
