// Convolution, pooling and resampling of signals, images and volumes. These are [batch, one to
// three axes, channels] in that order, under any names, and an axis may be split like any other
// dimension. <weft/weft.h> leaves this out, so that programs with their own under these names still
// compile.
#pragma once

#include "runtime/ops/ops.h"

namespace weft {

// How a window moves. Each list has one number for all axes, or one for each.
struct Sliding {
  std::vector<int64_t> stride = {1};
  std::vector<int64_t> padding = {0};   // Zeros on each side.
  std::vector<int64_t> dilation = {1};  // How far apart the window's elements are.
  int64_t groups = 1;  // Each group of filters sees only its share of the channels.
};

// PyTorch's conv1d, conv2d and conv3d. The filter is [a window's axes, channels / groups, filters],
// and the result has its last dimension in place of the channels.
Tensor convolve_nd(Tensor x, Tensor filter, const Sliding& how = {}, Where where = {});

// The transpose of that, which enlarges by the stride: PyTorch's conv_transpose. x has the filter's
// last dimension, and the result has the one before it, times the groups. `extra` is
// output_padding.
Tensor convolve_transposed(Tensor x, Tensor filter, const Sliding& how = {},
                           const std::vector<int64_t>& extra = {0}, Where where = {});

struct PoolWindow {
  std::vector<int64_t> size = {2};
  std::vector<int64_t> stride = {0};  // Zero for the size.
  std::vector<int64_t> padding = {0};
  bool rounds_up = false;  // Keeps a last window that reaches past the padding: ceil_mode.
};
Tensor max_pool_nd(Tensor x, const PoolWindow& window = {}, Where where = {});
// Padding counts as zeros.
Tensor average_pool_nd(Tensor x, const PoolWindow& window = {}, Where where = {});

// Makes each of the dimensions `axes` longer by `factor`, as PyTorch's interpolate does by default.
enum class Interpolation : uint8_t { nearest, linear };
Tensor upsample(Tensor x, const Names& axes, int64_t factor,
                Interpolation how = Interpolation::nearest, Where where = {});

// Reverses each of the dimensions `axes`.
Tensor flip(Tensor x, const Names& axes, Where where = {});

}  // namespace weft
