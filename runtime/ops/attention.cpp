// Scaled dot-product attention: fused where each rank has all keys, and otherwise plain.
#include <cmath>

#include "kernels/random.h"
#include "runtime/ops/formula.h"
#include "runtime/ops/sources.h"

namespace weft {
namespace {

// Either direction of the fused form. With dropout, the step is its last operand.
class AttentionOp final : public Op {
 public:
  // `scores` is [batch, heads, queries, keys] in that order; the first two may be missing.
  AttentionOp(const Shape& scores, Attending how, kernels::Attention kernel, Numbering numbering)
      : Op(kernel.gradient ? "attention_gradient" : "attention", {scores.without({how.keys})}),
        scores_(scores),
        how_(std::move(how)),
        kernel_(kernel),
        numbering_(std::move(numbering)) {
    differentiable = !kernel.gradient;
  }

  Tensors gradient(const Backward& backward) const override {
    const Tensors& in = backward.inputs;
    Tensors operands = {
        in[0], in[1], in[2], backward.outputs[0], backward.outputs[1], backward.gradient()};
    operands.insert(operands.end(), in.begin() + 3, in.end());
    std::vector<TensorType> outputs(3);
    for (int i = 0; i < 3; ++i) outputs[i] = {depth_last(in[i].shape(), how_), in[i].type()};
    kernels::Attention kernel = kernel_;
    kernel.gradient = true;
    return in[0].graph().add(std::make_shared<AttentionOp>(scores_, how_, kernel, numbering_),
                             operands, std::move(outputs), {name});
  }

  void lower(Lowering& lowering) const override {
    std::vector<kernels::View> reads;
    std::vector<kernels::View> writes;
    for (const Local& in : lowering.inputs) {
      if (in.shape->rank() == 0) reads.push_back(counter(lowering));
      reads.push_back(in.shape->rank() == 0 ? in.view : view_of(lowering, in));
    }
    for (const Local& out : lowering.outputs) writes.push_back(view_of(lowering, out));
    kernels::Attention kernel = kernel_;
    kernel.first_query = lowering.inputs[0].range(how_.queries).begin;
    lowering.emit(kernel, std::move(reads), std::move(writes));
  }

  static Shape depth_last(const Shape& shape, const Attending& how) {
    return shape.without({how.depth}) + Shape{shape[shape.find(how.depth)]};
  }

 private:
  std::vector<Names> batch_and_heads() const {
    std::vector<Names> groups(2);
    for (int d = 0; d < scores_.rank() - 2; ++d) groups[d] = {scores_[d]};
    return groups;
  }

  kernels::View view_of(Lowering& lowering, const Local& local) const {
    std::vector<Names> groups = batch_and_heads();
    groups.push_back({local.shape->has(how_.keys) ? how_.keys : how_.queries});
    if (!local.shape->has(how_.depth)) return lowering.dense(lowering.grouped(local, groups));
    groups.push_back({how_.depth});
    const kernels::View view = lowering.grouped(local, groups);
    return view.strides.back() == 1 ? view : lowering.dense(view);
  }

  kernels::View counter(const Lowering& lowering) const {
    Local scores{&scores_};
    for (const Dim& dim : scores_) {
      scores.box.push_back(lowering.inputs[dim.name == how_.keys ? 1 : 0].range(dim.name));
    }
    scores.view = numbering_.counter(scores.box);
    std::vector<Names> groups = batch_and_heads();
    groups.insert(groups.end(), {{how_.queries}, {how_.keys}});
    return scores.grouped(groups).value();
  }

  Shape scores_;
  Attending how_;
  kernels::Attention kernel_;
  Numbering numbering_;
};

Tensor plain_attention(const Scope& scope, const Tensors& qkv, const Shape& shape,
                       const Attending& how, float scale) {
  Tensor scores = einsum(qkv[0], qkv[1], shape.names()) * scale;
  if (how.causal) {
    Tensor position = range(scope, qkv[0].dim(how.queries));
    if (scope.offset()) position = position + scope.offset();
    scores = where(less(position, range(scope, qkv[1].dim(how.keys))), -INFINITY, scores);
  }
  Tensor weights = softmax(scores, how.keys);
  if (scope.training() && how.dropout > 0)
    weights = drop(weights, coarse_uniform(scope, shape, kernels::kCoarseGroup, {}), how.dropout);
  return einsum(weights, qkv[2], qkv[0].shape().names());
}

}  // namespace

Tensor attention(const Scope& scope, Tensor q, Tensor k, Tensor v, const Attending& how,
                 Where where) {
  const Check check{"attention", where};
  const Dim& queries = check.dim(q.shape(), how.queries);
  const Dim& keys = check.dim(k.shape(), how.keys);
  const Dim& depth = check.dim(q.shape(), how.depth);
  check.same(k.shape(), v.shape());
  check.same(q.shape().without({queries}), k.shape().without({keys}));
  const Shape rows = q.shape().without({queries, depth}) + Shape{queries};
  const Shape scores = rows + Shape{keys};
  check.valid(scores);
  if (!(how.dropout >= 0 && how.dropout < 1)) {
    check.fail("the dropout rate is {}, and must be at least 0 and below 1", how.dropout);
  }

  Graph& graph = scope.graph();
  const DType type = graph.options().compute_type;
  Tensors operands = {cast(q, type), cast(k, type), enter(scope, cast(v, type))};
  const float scale = 1 / std::sqrt(static_cast<float>(depth.size));
  if (scores.rank() > 4 || depth.size > kernels::kMaxAttentionDepth || scope.offset() ||
      !graph.can_fuse(operands, scores + Shape{depth}, {keys, depth})) {
    return plain_attention(scope, operands, scores, how, scale);
  }
  kernels::Attention kernel{.scale = scale, .causal = how.causal};
  if (scope.training() && how.dropout > 0) {
    kernel.dropout = how.dropout;
    kernel.key = random_key(scope);
    operands.push_back(step_input(scope));
  }
  // Each query's random numbers start a new draw, here as in the plain form.
  const auto op = std::make_shared<AttentionOp>(scores, how, kernel,
                                                Numbering(graph, scores, kernels::kCoarseGroup));
  const Tensors outputs =
      graph.add(op, operands, {{AttentionOp::depth_last(q.shape(), how), type}, {rows}}, check);
  return transpose(outputs[0], q.shape().names());
}

}  // namespace weft
