// Attention as graphs of cuDNN's operations. cuDNN has fused kernels only for the very patterns
// that NVIDIA's cudnn-frontend builds, so even steps that do nothing have to stay.

#include <algorithm>
#include <cmath>

#include "kernels/cuda/cudnn/graph.h"

namespace weft::kernels::cuda::cudnn {
namespace {

// cuDNN checks even the stride of an extent of 1, which means nothing in a view.
View tidy(View view) {
  int64_t beyond = 1;
  for (int d = 0; d < 4; ++d) {
    if (view.extents[d] > 1) beyond = std::max(beyond, view.extents[d] * view.strides[d]);
  }
  for (int d = 0; d < 2; ++d) {
    if (view.extents[d] == 1) view.strides[d] = beyond;
  }
  return view;
}

class Builder {
 public:
  Builder(Graph& graph, const Call& call)
      : g_(graph),
        call_(call),
        attention_(std::get<Attention>(call.kernel)),
        q_(heads(call.inputs[0])),
        k_transposed_(transposed_heads(call.inputs[1])),
        scale_(g_.scalar(attention_.scale)) {}

  void forward() {
    const Tensor masked = mask(scores());
    const Tensor greatest = g_.reduce(CUDNN_REDUCE_TENSOR_MAX, masked);
    const Tensor powers = exp(g_.pointwise(CUDNN_POINTWISE_SUB, {masked, greatest}));
    const Tensor sum = g_.reduce(CUDNN_REDUCE_TENSOR_ADD, powers);
    g_.pointwise(CUDNN_POINTWISE_ADD, {greatest, g_.pointwise(CUDNN_POINTWISE_LOG, {sum})},
                 column(call_.outputs[1]));
    const Tensor weights = g_.pointwise(CUDNN_POINTWISE_DIV, {powers, sum},
                                        g_.between(powers.extents, CUDNN_DATA_BFLOAT16));
    const Tensor v = heads(call_.inputs[2]);
    g_.product(weights, v, heads(call_.outputs[0]));
  }

  // With dq as the direct result of a product, cuDNN keeps the scores' gradient in its workspace.
  // Its other pattern adds up dq with atomics.
  void gradient(const View& room) {
    const Tensor dout = heads(call_.inputs[5]);
    const Tensor sums = g_.reduce(CUDNN_REDUCE_TENSOR_ADD, times(dout, heads(call_.inputs[3])));
    const Tensor kept = g_.scalar(1.0F);  // The share of the weights that dropout leaves.
    const Tensor delta = g_.pointwise(CUDNN_POINTWISE_MUL, {sums, kept}, column(room));

    const Tensor weights =
        exp(mask(g_.pointwise(CUDNN_POINTWISE_SUB, {scores(), column(call_.inputs[4])})));
    const Tensor by_keys = transpose(weights);
    g_.product(by_keys, dout, heads(call_.outputs[2]));

    const Tensor dweights = g_.product(dout, transposed_heads(call_.inputs[2]));
    const Tensor dscores =
        times(times(g_.pointwise(CUDNN_POINTWISE_SUB, {dweights, delta}), weights), scale_);
    const Tensor dscores_by_keys = transpose(dscores);
    g_.product(dscores_by_keys, q_, heads(call_.outputs[1]));
    const Tensor k = transpose(k_transposed_);
    g_.product(dscores, k, heads(call_.outputs[0]));
  }

 private:
  Tensor heads(const View& view) { return g_.tensor(tidy(view)); }
  Tensor transposed_heads(View view) {
    view = tidy(view);
    std::swap(view.extents[2], view.extents[3]);
    std::swap(view.strides[2], view.strides[3]);
    return g_.tensor(view);
  }
  // A dense view with a number for each query.
  Tensor column(const View& view) {
    const Extents& e = view.extents;
    return g_.tensor(dense_view(view.buffer, view.type, {e[0], e[1], e[2], 1}, view.offset));
  }

  Tensor times(const Tensor& a, const Tensor& b) {
    return g_.pointwise(CUDNN_POINTWISE_MUL, {a, b});
  }
  Tensor exp(const Tensor& x) { return g_.pointwise(CUDNN_POINTWISE_EXP, {x}); }
  Tensor transpose(const Tensor& x) { return g_.transpose(x, CUDNN_DATA_BFLOAT16); }
  Tensor scores() { return times(g_.product(q_, k_transposed_), scale_); }

  Tensor mask(const Tensor& x) {
    if (!attention_.causal || attention_.first_query >= x.extents[3] - 1) return x;
    Tensor last_seen = g_.index(x, 2);
    const Tensor key = g_.index(x, 3);
    if (attention_.first_query > 0) {
      const Tensor first = g_.scalar(static_cast<int32_t>(attention_.first_query));
      last_seen = g_.pointwise(CUDNN_POINTWISE_ADD, {last_seen, first},
                               g_.between(x.extents, CUDNN_DATA_INT32), CUDNN_DATA_INT32);
    }
    const Tensor seen = g_.pointwise(CUDNN_POINTWISE_CMP_GE, {last_seen, key},
                                     g_.between(x.extents, CUDNN_DATA_BOOLEAN), CUDNN_DATA_BOOLEAN);
    return g_.pointwise(CUDNN_POINTWISE_BINARY_SELECT, {x, g_.scalar(-INFINITY), seen});
  }

  Graph& g_;
  const Call& call_;
  const Attention& attention_;
  Tensor q_, k_transposed_, scale_;
};

}  // namespace

Graph attention_graph(const Api& api, const Call& call, const View& delta) {
  Graph graph(api);
  Builder builder(graph, call);
  std::get<Attention>(call.kernel).gradient ? builder.gradient(delta) : builder.forward();
  return graph;
}

}  // namespace weft::kernels::cuda::cudnn
