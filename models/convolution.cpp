#include "models/convolution.h"

#include <cmath>

#include "models/layers.h"
#include "runtime/ops/window.h"

namespace weft {
namespace {

Tensor convolution_layer(const Scope& scope, Tensor x, const ConvLayer& layer, bool transposed,
                         Where where) {
  const Check check{transposed ? "conv_transposed" : "conv", where};
  const int axes = axes_of(x.shape(), check);
  const int64_t groups = layer.sliding.groups;
  const Dim channels = x.shape()[axes + 1];
  if (groups < 1 || channels.size % groups != 0 || layer.filters.size % groups != 0)
    check.fail("{} channels and {} filters make no {} groups", channels.size, layer.filters.size,
               groups);
  constexpr std::array kWindow = {"window_depth", "window_rows", "window_cols"};
  Shape window;
  for (int axis = 0; axis < axes; ++axis)
    window.push_back({kWindow[3 - axes + axis], for_axis(layer.window, axis, axes, check)});
  const Dim whole = transposed ? channels : layer.filters;
  Dim of_group = transposed ? layer.filters : channels;
  of_group.size /= groups;
  const Init usual =
      Init::uniform(1 / std::sqrt(static_cast<float>(window.elements() * of_group.size)));
  const Tensor filter = parameter(
      scope, "weight", window + Shape{of_group, whole},
      {layer.init.value_or(usual), true, (Shape{whole, of_group} + window).names()}, where);
  const Tensor y =
      transposed ? convolve_transposed(enter(scope, x), filter, layer.sliding, layer.extra, where)
                 : convolve_nd(enter(scope, x), filter, layer.sliding, where);
  if (!layer.bias) return y;
  return y + parameter(scope, "bias", {layer.filters}, {layer.init ? Init{} : usual}, where);
}

}  // namespace

Tensor conv2d(const Scope& scope, Tensor image, const Conv& layer, Where where) {
  return conv_nd(scope, image,
                 {layer.filters, {layer.window}, {{layer.stride}, {layer.padding}}, layer.bias},
                 where);
}

Tensor conv_nd(const Scope& scope, Tensor x, const ConvLayer& layer, Where where) {
  return convolution_layer(scope, x, layer, false, where);
}

Tensor conv_transposed(const Scope& scope, Tensor x, const ConvLayer& layer, Where where) {
  return convolution_layer(scope, x, layer, true, where);
}

}  // namespace weft
