// Repeats key heads, for the plain form of attention and for ranks that would split a group of
// queries. A rank fetches only the heads that its block repeats.
#include "runtime/ops/attention.h"

namespace weft {
namespace {

// Sums the copies of each element.
class RepeatGradientOp final : public Op {
 public:
  RepeatGradientOp(const Shape& shape, const std::string& dim, int64_t times)
      : Op("repeat_gradient", {shape, {{0, dim, dim, {times, times}}}}), dim_(dim), times_(times) {}

  Tensors gradient(const Backward& backward) const override {
    const Tensor gradient = backward.gradient();
    return {repeat_each(Scope(gradient.graph()), gradient, dim_, times_)};
  }

  void lower(Lowering& lowering) const override {
    const Local& out = lowering.outputs[0];
    const int d = out.shape->find(dim_);
    kernels::View copies = lowering.inputs[0].ordered(out.shape->names());
    copies.extents[d] = out.view.extents[d];
    copies.extents.push_back(times_);
    copies.strides.push_back(int64_t{copies.strides[d]});
    copies.strides[d] *= times_;
    lowering.emit(kernels::Reduce{kernels::identity_expr(), kernels::Reduction::sum, 1}, {copies},
                  {out.view});
  }

 private:
  std::string dim_;
  int64_t times_;
};

class RepeatOp final : public Op {
 public:
  RepeatOp(const Shape& shape, const std::string& dim, int64_t times)
      : Op("repeat", {shape, {{0, dim, dim, {times, times, 0, true}}}}), dim_(dim), times_(times) {}

  Tensors gradient(const Backward& backward) const override {
    const Shape shape = backward.inputs[0].shape();
    return {add_op(std::make_shared<RepeatGradientOp>(shape, dim_, times_), {backward.gradient()},
                   {shape}, {name})};
  }

  void lower(Lowering& lowering) const override {
    const Local& x = lowering.inputs[0];
    Local& out = lowering.outputs[0];
    const int d = out.shape->find(dim_);
    const Range held = x.box[d], wanted = out.box[d];
    if (held.size() == wanted.size()) {  // This rank needs each element once.
      out.view = x.view;
      return;
    }
    for (int64_t i = held.begin; i < held.end; ++i) {
      const Range run = intersect({i * times_, (i + 1) * times_}, wanted);
      kernels::View one = narrow(x.view, d, {i - held.begin, i - held.begin + 1});
      one.extents[d] = run.size();
      one.strides[d] = 0;
      lowering.copy(one, narrow(out.view, d, {run.begin - wanted.begin, run.end - wanted.begin}));
    }
  }

 private:
  std::string dim_;
  int64_t times_;
};

}  // namespace

Tensor repeat_each(const Scope& scope, Tensor x, const std::string& dim, int64_t times) {
  if (times == 1) return x;
  const Shape shape = x.shape().replace(dim, {{dim, x.dim(dim).size * times}});
  return x.graph().add(std::make_shared<RepeatOp>(shape, dim, times), {x}, {{shape, x.type()}},
                       {"repeat"}, &scope)[0];
}

}  // namespace weft
