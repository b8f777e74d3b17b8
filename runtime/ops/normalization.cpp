// Layer norm and RMS norm, fused where each rank has whole rows.
#include "runtime/graph/graph.h"
#include "runtime/ops/formula.h"

namespace weft {
namespace {

// Either direction of a fused norm. Its tensors have the dimensions of the rows, of the width, or
// of both in that order.
class NormOp : public Op {
 public:
  NormOp(std::string op_name, const Shape& rows, Names width, kernels::Kernel kernel)
      : Op(std::move(op_name), {rows}), width_(std::move(width)), kernel_(std::move(kernel)) {}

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

 protected:
  Names width_;
  kernels::Kernel kernel_;
};

class NormGradientOp final : public NormOp {
 public:
  NormGradientOp(const std::string& norm, const Shape& rows, Names width,
                 kernels::LayerNormGradient kernel)
      : NormOp(norm + "_gradient", rows, std::move(width), kernel) {
    differentiable = !kernel.centered;
  }

  // RMS norm's second derivative, from plain ops. It counts the scale as a function of x.
  Tensors gradient(const Backward& backward) const override {
    const Tensor dy = cast(backward.inputs[0], DType::f32), gain = backward.inputs[2];
    const Tensor scale = backward.inputs[3], unit = cast(backward.inputs[1], DType::f32) * scale;
    const auto along_unit = [&](Tensor a) { return mean(a * unit, width_); };
    // The Jacobian of `unit` by x, which is symmetric, times `a`.
    const auto project = [&](Tensor a) { return (a - unit * along_unit(a)) * scale; };
    Tensor of_dy, of_x, of_gain;
    if (backward.gradient()) {
      const Tensor u = cast(backward.gradient(), DType::f32), g = dy * gain, projected = project(u);
      const Tensor a = along_unit(u), b = along_unit(g);
      of_dy = projected * gain;
      of_gain = sum(projected * dy, sharding.dims.names());
      of_x =
          (unit * scale * (a * b - mean(u * g, width_)) - projected * b - project(g) * a) * scale;
    }
    if (backward.gradients.size() > 1 && backward.gradients[1]) {
      add_into(of_dy, unit * backward.gradients[1]);
      add_into(of_x, project(dy * backward.gradients[1]));
    }
    return {of_dy, of_x, of_gain};
  }
};

class ForwardNormOp final : public NormOp {
 public:
  using NormOp::NormOp;

  Tensors gradient(const Backward& backward) const override {
    const Tensors& in = backward.inputs;
    const Tensors& out = backward.outputs;
    const kernels::LayerNormGradient kernel{
        .centered = std::get<kernels::LayerNorm>(kernel_).centered,
        .frozen = !backward.wanted[1] && !backward.wanted.back()};
    Tensors operands = {backward.gradient(), in[0], in[1]};
    operands.insert(operands.end(), out.begin() + 1, out.end());
    std::vector<TensorType> types(kernel.frozen ? 1 : in.size(), {in[1].shape()});
    types[0] = {out[0].shape(), backward.type(0)};
    return in[0].graph().add(std::make_shared<NormGradientOp>(name, sharding.dims, width_, kernel),
                             operands, std::move(types), {name});
  }
};

// Of x, the gain and, if it is centered, the bias. No tensor, where the width is split.
Tensor fused_norm(const Tensors& operands, kernels::LayerNorm kernel, const Check& check) {
  const Tensor& x = operands[0];
  const Shape& width = operands[1].shape();
  const Shape rows = x.shape().without(width.names());
  const bool fits = rows.rank() > 0 && width.rank() > 0 && x.type() != DType::i32 &&
                    operands[1].type() != DType::i32;
  if (!fits || !x.graph().can_fuse(operands, x.shape(), width.names())) return {};
  std::vector<TensorType> types(operands.size(), {rows});
  types[0] = {rows + width, x.type()};
  const auto op =
      std::make_shared<ForwardNormOp>(std::string(check.op), rows, width.names(), kernel);
  return transpose(x.graph().add(op, operands, std::move(types), check)[0], x.shape().names());
}

Tensor reciprocal_rms(Tensor x, const Names& over, float epsilon) {
  return rsqrt(mean(square(cast(x, DType::f32)), over) + epsilon);
}

}  // namespace

Tensor layer_norm(Tensor x, Tensor gain, Tensor bias, float epsilon, Where where) {
  const Check check{"layer_norm", where};
  check.same(check.united(x.shape(), gain.shape()), x.shape());
  check.same(gain.shape(), bias.shape());
  if (const Tensor y = fused_norm({x, gain, bias}, {epsilon}, check)) return y;
  const Names width = gain.shape().names();
  const Tensor centered = cast(x, DType::f32) - mean(x, width);
  const Tensor y = centered * reciprocal_rms(centered, width, epsilon) * gain + bias;
  return x.type() == DType::bf16 ? cast(y, DType::bf16) : y;
}

Tensor rms_norm(Tensor x, Tensor gain, float epsilon, Where where) {
  const Check check{"rms_norm", where};
  check.same(check.united(x.shape(), gain.shape()), x.shape());
  if (const Tensor y = fused_norm({x, gain}, {.epsilon = epsilon, .centered = false}, check))
    return y;
  x = enter(Scope(x.graph(), x.graph().scope_for({x, gain})->path), x);
  return x * reciprocal_rms(x, gain.shape().names(), epsilon) * gain;
}

}  // namespace weft
