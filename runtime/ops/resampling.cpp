// Upsampling and flipping.
#include "runtime/graph/graph.h"
#include "runtime/ops/spatial.h"

namespace weft {
namespace {

// A rank's block comes from the one that lies opposite. Views have no negative strides, so it is
// reversed by a look-up.
class FlipOp final : public Op {
 public:
  FlipOp(const Shape& shape, const Dim& dim)
      : Op("flip", {shape, {{0, dim, dim, {.mirror = dim.size}}}}), dim_(dim.name) {}

  Tensors gradient(const Backward& backward) const override {
    return {flip(backward.gradient(), {dim_})};
  }

  void lower(Lowering& lowering) const override {
    using kernels::Fn;
    const Local& out = lowering.outputs[0];
    const Names names = out.shape->names();
    const auto at = names.begin() + out.shape->find(dim_);
    const std::vector<Names> groups = {{names.begin(), at}, {dim_}, {at + 1, names.end()}};
    const kernels::View table = lowering.grouped(lowering.inputs[0], groups);
    const int64_t size = table.extents[1];
    kernels::View index = lowering.temporary(DType::i32, {size});
    const kernels::Expr backwards{{{.fn = Fn::constant, .value = static_cast<float>(size - 1)},
                                   {Fn::input},
                                   {Fn::sub, {0, 1}}},
                                  {2}};
    lowering.emit(kernels::Map{backwards},
                  {kernels::dense_view(kernels::kCounter, DType::i32, {size})}, {index});
    index.extents = {table.extents[0], size};
    index.strides = {0, 1};
    lowering.emit(kernels::Gather{}, {table, index}, {out.grouped(groups).value()});
  }

 private:
  std::string dim_;
};

// Each copy of an element leans towards the neighbour on its side. The edges have none.
Tensor interpolate(Tensor x, const Dim& axis, const Dim& copies) {
  const Scope scope = scope_beside(x);
  const Tensor index = range(scope, axis);
  const Tensor lean = (range(scope, copies) + 0.5) / static_cast<double>(copies.size) - 0.5;
  const Tensor before = where(equal(index, 0), x, shift(x, axis, 1));
  const Tensor after =
      where(equal(index, static_cast<double>(axis.size - 1)), x, shift(x, axis, -1));
  return x + (before - x) * maximum(-lean, 0) + (after - x) * maximum(lean, 0);
}

}  // namespace

Tensor upsample(Tensor x, const Names& axes, int64_t factor, Interpolation how, Where where) {
  const Check check{"upsample", where};
  if (factor < 1) check.fail("the factor is {}, and must be at least 1", factor);
  const Dim copies{"upsampled_copy", factor};
  for (const std::string& name : axes) {
    const Dim axis{name, check.dim(x.shape(), name).size};
    const Shape spread = x.shape().replace(name, {axis, copies});
    x = how == Interpolation::linear ? transpose(interpolate(x, axis, copies), spread.names())
                                     : broadcast(x, spread, where);
    x = merge(x, axis, copies, axis, where);
  }
  return x;
}

Tensor flip(Tensor x, const Names& axes, Where where) {
  const Check check{"flip", where};
  for (const std::string& name : axes) {
    x = add_op(std::make_shared<FlipOp>(x.shape(), check.dim(x.shape(), name)), {x},
               {x.shape(), x.type()}, check);
  }
  return x;
}

}  // namespace weft
