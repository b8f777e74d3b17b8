// Attention as graphs of cuDNN's operations. cuDNN has fused kernels only for the very patterns
// that NVIDIA's cudnn-frontend builds, so even steps that do nothing have to stay.

#include <algorithm>
#include <cmath>

#include "kernels/cuda/cudnn/graph.h"
#include "kernels/operands.h"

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
  Builder(Graph& graph, const Call& call, const CudnnScratch& room)
      : g_(graph),
        views_(call),
        attention_(std::get<Attention>(call.kernel)),
        q_(heads(*views_.q)),
        k_transposed_(transposed_heads(*views_.k)),
        scale_(g_.scalar(attention_.scale)),
        queries_(lengths(room.queries)),
        keys_(lengths(room.keys)) {}

  void forward() {
    const Tensor masked = mask(scores());
    const Tensor greatest = g_.reduce(CUDNN_REDUCE_TENSOR_MAX, masked);
    const Tensor powers = exp(g_.pointwise(CUDNN_POINTWISE_SUB, {masked, greatest}));
    const Tensor sum = g_.reduce(CUDNN_REDUCE_TENSOR_ADD, powers);
    g_.pointwise(CUDNN_POINTWISE_ADD, {greatest, g_.pointwise(CUDNN_POINTWISE_LOG, {sum})},
                 column(*views_.log_sum_exp));
    const Tensor weights = g_.pointwise(CUDNN_POINTWISE_DIV, {powers, sum},
                                        g_.between(powers.extents, CUDNN_DATA_BFLOAT16));
    const Tensor v = heads(*views_.v);
    g_.product(weights, v, {queries_, {}, keys_}, heads(*views_.out));
  }

  // With dq as the direct result of a product, cuDNN keeps the scores' gradient in its workspace.
  // Its other pattern adds up dq with atomics.
  void gradient(const View& room) {
    const Tensor dout = heads(*views_.dout);
    const Tensor sums = g_.reduce(CUDNN_REDUCE_TENSOR_ADD, times(dout, heads(*views_.out)));
    const Tensor kept = g_.scalar(1.0F);  // The share of the weights that dropout leaves.
    const Tensor delta = g_.pointwise(CUDNN_POINTWISE_MUL, {sums, kept}, column(room));

    const Tensor weights =
        exp(mask(g_.pointwise(CUDNN_POINTWISE_SUB, {scores(), column(*views_.log_sum_exp)})));
    sum_over_queries(weights, dout, *views_.dv);

    const Tensor dweights = g_.product(dout, transposed_heads(*views_.v), {queries_, keys_});
    const Tensor dscores =
        times(times(g_.pointwise(CUDNN_POINTWISE_SUB, {dweights, delta}), weights), scale_);
    sum_over_queries(dscores, q_, *views_.dk);
    const Tensor k = transpose(k_transposed_);
    g_.product(dscores, k, {queries_, {}, keys_}, heads(*views_.dq));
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
  Graph::Result lengths(const View& view) {
    if (!attention_.ends) return std::nullopt;
    return g_.tensor(dense_view(view.buffer, view.type, {view.extents[0], 1, 1, 1}, view.offset));
  }

  // A product repeats the key heads by itself.
  Tensor scores() {
    Tensor scaled = times(g_.product(q_, k_transposed_, {queries_, keys_}), scale_);
    if (!attention_.bias) return scaled;
    return g_.pointwise(CUDNN_POINTWISE_ADD, {scaled, heads(*views_.bias)});
  }

  // result = weights^T of_queries, summed over the heads of each group.
  void sum_over_queries(const Tensor& weights, const Tensor& of_queries, const View& result) {
    const Tensor by_keys = transpose(weights);
    const Graph::Lengths lengths = {keys_, {}, queries_};
    if (views_.group() == 1) {
      g_.product(by_keys, of_queries, lengths, heads(result));
      return;
    }
    Extents extents = result.extents;
    extents[1] *= views_.group();
    const Tensor of_heads =
        g_.product(by_keys, of_queries, lengths, g_.between(extents, CUDNN_DATA_BFLOAT16));
    g_.reduce(CUDNN_REDUCE_TENSOR_ADD, of_heads, heads(result));
  }

  Tensor test(cudnnPointwiseMode_t mode, const Tensor& a, const Tensor& b) {
    return g_.pointwise(mode, {a, b}, g_.between(a.extents, CUDNN_DATA_BOOLEAN),
                        CUDNN_DATA_BOOLEAN);
  }
  Tensor hide_unless(const Tensor& x, const Tensor& seen) {
    return g_.pointwise(CUDNN_POINTWISE_BINARY_SELECT, {x, g_.scalar(-INFINITY), seen});
  }

  Tensor mask(Tensor x) {
    if (attention_.ends) x = mask_padding(x);
    const bool hides = attention_.first_query < x.extents[3] - 1 || attention_.window > 0;
    if (attention_.causal && hides) x = mask_future(x);
    return attention_.window > 0 ? mask_past(x) : x;
  }

  Tensor mask_padding(const Tensor& x) {
    const Tensor query = g_.index(x, 2), key = g_.index(x, 3);
    const Tensor real_query = test(CUDNN_POINTWISE_CMP_LT, query, *queries_);
    const Tensor real_key = test(CUDNN_POINTWISE_CMP_LT, key, *keys_);
    return hide_unless(x, test(CUDNN_POINTWISE_LOGICAL_AND, real_query, real_key));
  }

  Tensor mask_future(const Tensor& x) {
    Tensor last_seen = g_.index(x, 2);
    const Tensor key = g_.index(x, 3);
    if (attention_.first_query > 0) {
      const Tensor first = g_.scalar(static_cast<int32_t>(attention_.first_query));
      last_seen = g_.pointwise(CUDNN_POINTWISE_ADD, {last_seen, first},
                               g_.between(x.extents, CUDNN_DATA_INT32), CUDNN_DATA_INT32);
    }
    return hide_unless(x, test(CUDNN_POINTWISE_CMP_GE, last_seen, key));
  }

  // A query sees a key if key + window - first_query > query. cuDNN wants that sum in floats.
  Tensor mask_past(const Tensor& x) {
    const Tensor query = g_.index(x, 2), key = g_.index(x, 3);
    const Tensor reach = g_.scalar(static_cast<float>(attention_.window - attention_.first_query));
    const Tensor first_blind = g_.pointwise(CUDNN_POINTWISE_ADD, {key, reach});
    return hide_unless(x, test(CUDNN_POINTWISE_CMP_GT, first_blind, query));
  }

  Graph& g_;
  const AttentionOperands views_;
  const Attention& attention_;
  Tensor q_, k_transposed_, scale_;
  Graph::Result queries_, keys_;  // The lengths of the sequences, if they are padded.
};

}  // namespace

Graph attention_graph(const Api& api, const Call& call, const CudnnScratch& room) {
  Graph graph(api);
  Builder builder(graph, call, room);
  const bool forward = std::get<Attention>(call.kernel).pass == Attention::Pass::forward;
  forward ? builder.forward() : builder.gradient(room.delta);
  return graph;
}

}  // namespace weft::kernels::cuda::cudnn
