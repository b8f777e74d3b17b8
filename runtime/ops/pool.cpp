// Max and average pooling, and their gradients.
#include "runtime/ops/ops.h"
#include "runtime/ops/window.h"

namespace weft {
namespace {

using PoolPass = kernels::Pool::Pass;

bool is_gradient(PoolPass pass) {
  return pass == PoolPass::max_gradient || pass == PoolPass::mean_gradient;
}

Sharding sharding_of(const ImageWindow& window, PoolPass pass) {
  if (!is_gradient(pass)) return {window.result(), window.halos(0, false)};
  Sharding sharding{window.image(), window.halos(0, true)};
  for (const Windowed& halo : window.halos(1, true)) sharding.windows.push_back(halo);
  return sharding;
}

class PoolOp final : public Op {
 public:
  PoolOp(std::string op_name, const ImageWindow& window, PoolPass pass)
      : Op(std::move(op_name), sharding_of(window, pass)), window_(window), pass_(pass) {
    differentiable = !is_gradient(pass);
  }

  Tensors gradient(const Backward& backward) const override {
    Tensors operands = {transpose(backward.gradient(), window_.result().names())};
    if (pass_ == PoolPass::max) operands.push_back(backward.outputs[1]);
    const PoolPass pass = pass_ == PoolPass::max ? PoolPass::max_gradient : PoolPass::mean_gradient;
    return {add_op(std::make_shared<PoolOp>(name + "_gradient", window_, pass), operands,
                   {window_.image(), backward.type(0)}, {name})};
  }

  void lower(Lowering& lowering) const override {
    const Local& image = is_gradient(pass_) ? lowering.outputs[0] : lowering.inputs[0];
    const Local& result = is_gradient(pass_) ? lowering.inputs[0] : lowering.outputs[0];
    std::vector<kernels::View> reads;
    std::vector<kernels::View> writes;
    for (const Local& in : lowering.inputs) reads.push_back(lowering.dense(in.view));
    for (const Local& out : lowering.outputs) writes.push_back(out.view);
    lowering.emit(
        kernels::Pool{pass_, window_.between(1, image, result), window_.between(2, image, result)},
        std::move(reads), std::move(writes));
  }

 private:
  ImageWindow window_;
  PoolPass pass_;
};

Tensor pool(Tensor image, Pooling pooling, PoolPass pass, const Check& check) {
  const kernels::Sweep sweep{pooling.size, pooling.stride == 0 ? pooling.size : pooling.stride,
                             pooling.padding};
  const ImageWindow window(image.shape(), sweep, sweep, check);
  if (image.type() == DType::i32) image = cast(image, DType::f32);
  std::vector<TensorType> outputs = {{window.result(), image.type()}};
  if (pass == PoolPass::max) outputs.push_back({window.result(), DType::i32});
  return image.graph().add(std::make_shared<PoolOp>(std::string(check.op), window, pass), {image},
                           std::move(outputs), check)[0];
}

}  // namespace

Tensor max_pool(Tensor image, Pooling pooling, Where where) {
  return pool(image, pooling, PoolPass::max, {"max_pool", where});
}

Tensor average_pool(Tensor image, Pooling pooling, Where where) {
  return pool(image, pooling, PoolPass::mean, {"average_pool", where});
}

}  // namespace weft
