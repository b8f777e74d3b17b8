// A pass of a convolution as one operation of cuDNN.

#include <array>

#include "kernels/cuda/cudnn/graph.h"
#include "kernels/cuda/steps/offers.h"

namespace weft::kernels::cuda::cudnn {
namespace {

struct Names {
  cudnnBackendDescriptorType_t operation;
  cudnnBackendAttributeName_t convolution, alpha, beta, x, w, y;
};

// In the order of Convolution::Pass.
constexpr std::array<Names, 3> kNames = {{
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY},
}};

// cuDNN names the channels second, wherever they lie in memory.
View channels_second(const View& view) {
  const auto reordered = [](const Extents& e) { return Extents{e[0], e[3], e[1], e[2]}; };
  return {view.buffer, view.type, view.offset, reordered(view.extents),
          reordered(dense_view(0, view.type, view.extents).strides)};
}

}  // namespace

Graph convolution_graph(const Api& api, const Call& call, const View& filters) {
  const auto& convolution = std::get<Convolution>(call.kernel);
  const Sweep& rows = convolution.rows;
  const Sweep& cols = convolution.cols;
  const auto [x, w, y] = convolution_views(call);
  Descriptor geometry(api, CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR);
  geometry.set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_DATA_FLOAT)
      .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_CROSS_CORRELATION)
      .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, int64_t{2})
      .set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, Extents{rows.padding, cols.padding})
      .set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS,
           Extents{padding_after(rows, x.extents[1], y.extents[1]),
                   padding_after(cols, x.extents[2], y.extents[2])})
      .set(CUDNN_ATTR_CONVOLUTION_DILATIONS, Extents{1, 1})
      .set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, Extents{rows.stride, cols.stride})
      .finalize("describing a convolution");

  const Names& names = kNames[static_cast<size_t>(convolution.pass)];
  Graph graph(api);
  const View result = channels_second(y);
  // The bias joins the sums before they are rounded.
  const Tensor sums = convolution.bias
                          ? graph.between(result.extents, CUDNN_DATA_FLOAT, result.strides)
                          : graph.tensor(result);
  graph.operations.emplace_back(api, names.operation)
      .set(names.convolution, geometry)
      .set(names.x, graph.tensor(channels_second(x)).descriptor)
      .set(names.w, graph.tensor(channels_second(filters)).descriptor)
      .set(names.y, sums.descriptor)
      .set(names.alpha, 1.0F)
      .set(names.beta, 0.0F)
      .finalize("applying a convolution");
  if (convolution.bias) {
    View bias = call.inputs[2];
    bias.extents = {1, 1, 1, y.extents[3]};
    graph.pointwise(CUDNN_POINTWISE_ADD, {sums, graph.tensor(channels_second(bias))},
                    graph.tensor(result));
  }
  return graph;
}

}  // namespace weft::kernels::cuda::cudnn
