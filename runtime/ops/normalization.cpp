// Layer norm, fused where each rank has whole rows, and RMS norm.
#include "runtime/graph/graph.h"
#include "runtime/ops/formula.h"

namespace weft {
namespace {

// Either direction of the fused form. Its tensors have the dimensions of the rows, of the width, or
// of both in that order.
class LayerNormOp final : public Op {
 public:
  LayerNormOp(const char* op_name, const Shape& rows, Names width, kernels::Kernel kernel)
      : Op(op_name, {rows}), width_(std::move(width)), kernel_(std::move(kernel)) {
    differentiable = std::holds_alternative<kernels::LayerNorm>(kernel_);
  }

  Tensors gradient(const Backward& backward) const override {
    const Tensors& in = backward.inputs;
    const Tensors& out = backward.outputs;
    return in[0].graph().add(std::make_shared<LayerNormOp>("layer_norm_gradient", sharding.dims,
                                                           width_, kernels::LayerNormGradient{}),
                             {backward.gradient(), in[0], in[1], out[1], out[2]},
                             {{out[0].shape(), backward.type(0)}, {in[1].shape()}, {in[1].shape()}},
                             {name});
  }

  void lower(Lowering& lowering) const override {
    const Names rows = sharding.dims.names();
    const auto views = [&](const std::vector<Local>& locals) {
      std::vector<kernels::View> result;
      for (const Local& local : locals) {
        std::vector<Names> groups;
        if (local.shape->has(rows[0])) groups.push_back(rows);
        if (local.shape->has(width_[0])) groups.push_back(width_);
        result.push_back(lowering.dense(lowering.grouped(local, groups)));
      }
      return result;
    };
    lowering.emit(kernel_, views(lowering.inputs), views(lowering.outputs));
  }

 private:
  Names width_;
  kernels::Kernel kernel_;
};

Tensor reciprocal_rms(Tensor x, const Names& over, float epsilon) {
  return rsqrt(mean(square(cast(x, DType::f32)), over) + epsilon);
}

}  // namespace

Tensor layer_norm(Tensor x, Tensor gain, Tensor bias, float epsilon, Where where) {
  const Check check{"layer_norm", where};
  check.same(check.united(x.shape(), gain.shape()), x.shape());
  check.same(gain.shape(), bias.shape());
  const Names width = gain.shape().names();
  const Shape rows = x.shape().without(width);
  const bool fits = rows.rank() > 0 && !width.empty() && x.type() != DType::i32;
  if (!fits || !x.graph().can_fuse({x, gain, bias}, x.shape(), width)) {
    const Tensor centered = cast(x, DType::f32) - mean(x, width);
    const Tensor y = centered * reciprocal_rms(centered, width, epsilon) * gain + bias;
    return x.type() == DType::bf16 ? cast(y, DType::bf16) : y;
  }
  const auto op =
      std::make_shared<LayerNormOp>("layer_norm", rows, width, kernels::LayerNorm{epsilon});
  const Tensors outputs =
      x.graph().add(op, {x, gain, bias}, {{rows + gain.shape(), x.type()}, {rows}, {rows}}, check);
  return transpose(outputs[0], x.shape().names());
}

Tensor rms_norm(Tensor x, Tensor gain, float epsilon, Where where) {
  const Check check{"rms_norm", where};
  check.same(check.united(x.shape(), gain.shape()), x.shape());
  x = enter(Scope(x.graph(), x.graph().scope_for({x, gain})->path), x);
  return x * reciprocal_rms(x, gain.shape().names(), epsilon) * gain;
}

}  // namespace weft
