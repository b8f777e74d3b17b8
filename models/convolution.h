// Convolution layers for signals, images and volumes. <weft/weft.h> leaves this out, so that
// programs with their own under these names still compile.
#pragma once

#include <optional>

#include "runtime/ops/spatial.h"

namespace weft {

struct ConvLayer {
  Dim filters;                        // Under another name than the channels of x.
  std::vector<int64_t> window = {3};  // One size for all axes, or one for each.
  Sliding sliding = {};
  bool bias = true;
  std::optional<Init> init =
      {};  // Of the weight, with a zero bias. By default both are as in PyTorch.
  std::vector<int64_t> extra = {0};  // For a transposed layer; see convolve_transposed().
};

// PyTorch's Conv1d, Conv2d or Conv3d, by the axes of x, with its names and its shapes in files.
Tensor conv_nd(const Scope& scope, Tensor x, const ConvLayer& layer, Where where = {});
// Likewise ConvTranspose1d and so on.
Tensor conv_transposed(const Scope& scope, Tensor x, const ConvLayer& layer, Where where = {});

}  // namespace weft
