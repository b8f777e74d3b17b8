// Attention as one kernel in each direction, for layouts in which each rank has all keys.
#include "kernels/random.h"
#include "runtime/ops/attention.h"
#include "runtime/ops/sources.h"

namespace weft {
namespace {

using AttentionPass = kernels::Attention::Pass;

// Which of the model's dimensions the kernel's stand for. The batch and the heads may have none.
struct AttentionDims {
  Names batch, heads;
  std::string queries, keys, depth;

  Shape depth_last(const Shape& shape) const {
    return shape.without({depth}) + Shape{shape[shape.find(depth)]};
  }
};

// One pass of the kernel. It has the kernel's operands in the kernel's order, but for the counter.
class AttentionOp final : public Op {
 public:
  AttentionOp(const Shape& scores, AttentionDims dims, kernels::Attention kernel,
              Numbering numbering)
      : Op(name_of(kernel.pass), {scores.without({dims.keys})}),
        scores_(scores),
        dims_(std::move(dims)),
        kernel_(kernel),
        numbering_(std::move(numbering)) {
    differentiable = kernel.pass == AttentionPass::forward;
  }

  Tensors gradient(const Backward& backward) const override {
    const Tensors& in = backward.inputs;
    Tensors operands = in;
    operands.insert(operands.begin() + 3,
                    {backward.outputs[0], backward.outputs[1], backward.gradient()});
    const auto add = [&](AttentionPass pass, std::vector<TensorType> outputs) {
      kernels::Attention kernel = kernel_;
      kernel.pass = pass;
      return in[0].graph().add(std::make_shared<AttentionOp>(scores_, dims_, kernel, numbering_),
                               operands, std::move(outputs), {name});
    };
    std::vector<TensorType> types(3);
    for (int i = 0; i < 3; ++i) types[i] = {dims_.depth_last(in[i].shape()), in[i].type()};
    Tensors gradients = add(AttentionPass::gradient, std::move(types));
    gradients.resize(in.size());
    const int bias = 3 + int{kernel_.starts} + int{kernel_.ends};
    if (kernel_.bias && backward.wanted[bias]) {
      const Shape keys_last = in[bias].shape().without({dims_.keys}) + Shape{in[1].dim(dims_.keys)};
      gradients[bias] = add(AttentionPass::bias_gradient, {{keys_last}})[0];
    }
    return gradients;
  }

  void lower(Lowering& lowering) const override {
    const Local& q = lowering.inputs[0];
    if (kernel_.pass == AttentionPass::bias_gradient && q.view.elements() == 0) {
      return lowering.fill(lowering.outputs[0].view, 0);
    }
    std::vector<kernels::View> reads;
    auto next = lowering.inputs.begin();
    const auto read = [&](bool present, const std::vector<Names>& groups) {
      if (present) reads.push_back(unit_stride(lowering, view_of(*next++, groups)));
    };
    const bool backward = kernel_.pass != AttentionPass::forward;
    const std::vector<Names> rows = {dims_.batch, dims_.heads, {dims_.queries}};
    const std::vector<Names> of_queries = {rows[0], rows[1], rows[2], {dims_.depth}};
    const std::vector<Names> of_keys = {rows[0], rows[1], {dims_.keys}, {dims_.depth}};
    const std::vector<Names> of_scores = {rows[0], rows[1], rows[2], {dims_.keys}};
    read(true, of_queries);
    read(true, of_keys);
    read(true, of_keys);
    read(backward, of_queries);
    if (backward) reads.push_back(lowering.dense(view_of(*next++, rows)));
    read(backward, of_queries);
    for (const bool bounded : {kernel_.starts, kernel_.ends}) {
      if (bounded) reads.push_back(view_of(*next++, {dims_.batch, {dims_.queries}}));
    }
    read(kernel_.bias, of_scores);
    if (kernel_.dropout > 0) reads.insert(reads.end(), {counter(lowering, of_scores), next->view});

    std::vector<kernels::View> writes;
    for (const Local& out : lowering.outputs) {
      const bool has_keys = out.shape->has(dims_.keys);
      writes.push_back(out.shape->has(dims_.depth) ? view_of(out, has_keys ? of_keys : of_queries)
                                                   : view_of(out, has_keys ? of_scores : rows));
    }
    kernels::Attention kernel = kernel_;
    kernel.first_query = q.range(dims_.queries).begin;
    lowering.emit(kernel, std::move(reads), std::move(writes));
  }

 private:
  static const char* name_of(AttentionPass pass) {
    return pass == AttentionPass::forward    ? "attention"
           : pass == AttentionPass::gradient ? "attention_gradient"
                                             : "attention_bias_gradient";
  }

  // Each group has one name at most. One that the tensor lacks gives an extent of 1.
  static kernels::View view_of(const Local& local, std::vector<Names> groups) {
    for (Names& group : groups) {
      std::erase_if(group, [&](const std::string& dim) { return !local.shape->has(dim); });
    }
    return local.grouped(groups).value();
  }

  static kernels::View unit_stride(Lowering& lowering, const kernels::View& view) {
    return view.strides.back() == 1 ? view : lowering.dense(view);
  }

  kernels::View counter(const Lowering& lowering, const std::vector<Names>& groups) const {
    Local scores{&scores_};
    for (const Dim& dim : scores_) {
      scores.box.push_back(lowering.inputs[dim.name == dims_.keys ? 1 : 0].range(dim.name));
    }
    scores.view = numbering_.counter(scores.box);
    return view_of(scores, groups);
  }

  Shape scores_;
  AttentionDims dims_;
  kernels::Attention kernel_;
  Numbering numbering_;
};

// The kernel has one batch dimension, along which masks may vary, and one of heads, which may be
// grouped. Nothing, if the problem's dimensions cannot be dealt out so.
std::optional<AttentionDims> kernel_dims(const AttentionProblem& p) {
  Names others = p.scores.without({p.how.queries, p.how.keys}).names();
  if (others.size() > 2) return std::nullopt;
  others.resize(2);
  const auto only = [](const std::string& dim) { return dim.empty() ? Names{} : Names{dim}; };
  const auto varies = [](Tensor mask, const std::string& dim) {
    return mask && mask.shape().has(dim);
  };
  for (const int first : {0, 1}) {
    const std::string &batch = others[first], &heads = others[1 - first];
    if (varies(p.starts, heads) || varies(p.ends, heads)) continue;
    if (!p.grouped.empty() && p.grouped != heads) continue;
    return AttentionDims{only(batch), only(heads), p.how.queries, p.how.keys, p.how.depth};
  }
  return std::nullopt;
}

// How often to repeat each key head, so that each rank's query heads are whole groups of the key
// heads that it holds. That is once wherever the ranks divide the key heads.
int64_t least_repeats(const AttentionProblem& p) {
  if (p.grouped.empty()) return 1;
  const Rules& rules = *p.scope.graph().options().fusing_rules;
  const Mesh& mesh = rules.mesh();
  const AxisList axes = rules.apply(p.scores, p.scope.path()).splits[p.scores.find(p.grouped)];
  const int64_t heads = p.q.dim(p.grouped).size, key_heads = p.k.dim(p.grouped).size;
  const auto lines_up = [&](int64_t group) {
    for (int rank = 0; rank < mesh.size() && !axes.empty(); ++rank) {
      const Coordinates place = mesh.coordinates(rank);
      if (block_of(heads, axes, mesh, place).size() !=
          block_of(heads / group, axes, mesh, place).size() * group) {
        return false;
      }
    }
    return true;
  };
  int64_t repeats = 1;
  while (heads % (key_heads * repeats) != 0 || !lines_up(heads / key_heads / repeats)) ++repeats;
  return repeats;
}

}  // namespace

Tensor fused_attention(const AttentionProblem& p, const Check& check) {
  Graph& graph = p.scope.graph();
  const Attending& how = p.how;
  const std::optional<AttentionDims> dims = kernel_dims(p);
  const Dim depth = p.q.dim(how.depth);
  if (!dims || depth.size > kernels::kMaxAttentionDepth ||
      !graph.can_fuse({p.v}, p.scores + Shape{depth}, {how.keys, depth})) {
    return {};
  }
  const int64_t repeats = least_repeats(p);
  Tensors operands = {p.q, repeat_each(p.scope, p.k, p.grouped, repeats),
                      repeat_each(p.scope, p.v, p.grouped, repeats)};
  kernels::Attention kernel{.scale = how.scale,
                            .causal = how.causal,
                            .dropout = how.dropout,
                            .window = how.window,
                            .starts = bool{p.starts},
                            .ends = bool{p.ends},
                            .bias = bool{how.bias}};
  for (const Tensor& optional : {p.starts, p.ends, how.bias}) {
    if (optional) operands.push_back(optional);
  }
  if (how.dropout > 0) {
    kernel.key = random_key(p.scope);
    operands.push_back(step_input(p.scope));
  }
  Shape rows;
  for (const Names& group : {dims->batch, dims->heads, {how.queries}}) {
    for (const std::string& name : group) rows.push_back(p.q.dim(name));
  }
  // Each query's random numbers start a new draw, here as in the plain form.
  const auto op = std::make_shared<AttentionOp>(p.scores, *dims, kernel,
                                                Numbering(graph, p.scores, kernels::kCoarseGroup));
  const Tensors outputs = graph.add(
      op, operands, {{dims->depth_last(p.q.shape()), p.q.type()}, {rows}}, check, &p.scope);
  return transpose(outputs[0], p.q.shape().names());
}

}  // namespace weft
