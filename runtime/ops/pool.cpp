// Max and average pooling, and their gradients.
#include "runtime/ops/spatial.h"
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
    const Names names = window_.image().names();
    const auto rows = names.begin() + window_.first();
    const std::vector<Names> groups = {
        {names.begin(), rows}, {*rows}, {rows + 1, names.end() - 1}, {names.back()}};
    std::vector<kernels::View> reads;
    std::vector<kernels::View> writes;
    for (const Local& in : lowering.inputs)
      reads.push_back(lowering.dense(lowering.grouped(in, groups)));
    for (const Local& out : lowering.outputs)
      writes.push_back(lowering.dense(out.grouped(groups).value()));
    std::vector<Slide> slides = window_.between(image, result);
    slides.resize(2);
    lowering.emit(kernels::Pool{pass_, slides[0].sweep, slides[1].sweep}, std::move(reads),
                  std::move(writes));
  }

 private:
  ImageWindow window_;
  PoolPass pass_;
};

// The kernel divides by the whole window, and a mean only by what lies within the padding.
Tensor with_short_windows_mended(Tensor y, const Dim& axis, const kernels::Sweep& sweep) {
  const Dim outputs = y.dim(axis);
  const int64_t last = axis.size + 2 * sweep.padding - (outputs.size - 1) * sweep.stride;
  if (last >= sweep.size) return y;
  const Scope scope = scope_beside(y);
  return y * where(equal(range(scope, outputs), static_cast<double>(outputs.size - 1)),
                   static_cast<double>(sweep.size) / static_cast<double>(last), 1);
}

// The kernel takes two axes. A third is pooled after them, which keeps the first of equal maxima.
Tensor pool(Tensor x, const PoolWindow& how, PoolPass pass, const Check& check) {
  const Shape image = x.shape();
  const int axes = axes_of(image, check);
  std::vector<Slide> slides;
  for (int axis = 0; axis < axes; ++axis) {
    const int64_t size = for_axis(how.size, axis, axes, check);
    const int64_t stride = for_axis(how.stride, axis, axes, check);
    const int64_t padding = for_axis(how.padding, axis, axes, check);
    if (padding >= size) check.fail("a padding of {} needs a larger window than {}", padding, size);
    slides.push_back({{size, stride == 0 ? size : stride, padding}});
  }
  if (x.type() == DType::i32) x = cast(x, DType::f32);
  for (int end = axes; end > 0; end -= 2) {
    const int begin = std::max(end - 2, 0);
    const ImageWindow window(x.shape(), 1 + begin, {slides.begin() + begin, slides.begin() + end},
                             how.rounds_up, check);
    std::vector<TensorType> outputs = {{window.result(), x.type()}};
    if (pass == PoolPass::max) outputs.push_back({window.result(), DType::i32});
    x = x.graph().add(std::make_shared<PoolOp>(std::string(check.op), window, pass), {x},
                      std::move(outputs), check)[0];
  }
  for (int axis = 0; axis < axes && pass == PoolPass::mean; ++axis)
    x = with_short_windows_mended(x, image[1 + axis], slides[axis].sweep);
  return x;
}

}  // namespace

Tensor max_pool(Tensor image, Pooling pooling, Where where) {
  return max_pool_nd(image, {{pooling.size}, {pooling.stride}, {pooling.padding}}, where);
}

Tensor average_pool(Tensor image, Pooling pooling, Where where) {
  return average_pool_nd(image, {{pooling.size}, {pooling.stride}, {pooling.padding}}, where);
}

Tensor max_pool_nd(Tensor x, const PoolWindow& window, Where where) {
  return pool(x, window, PoolPass::max, {"max_pool", where});
}

Tensor average_pool_nd(Tensor x, const PoolWindow& window, Where where) {
  return pool(x, window, PoolPass::mean, {"average_pool", where});
}

}  // namespace weft
