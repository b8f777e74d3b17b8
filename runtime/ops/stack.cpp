// Stacking tensors along a new dimension, which stays whole, and taking them apart as views.
#include "runtime/graph/graph.h"
#include "runtime/ops/ops.h"

namespace weft {
namespace {

kernels::View layer_of(const Local& stacked, const std::string& dim, int64_t index) {
  const int d = stacked.shape->find(dim);
  kernels::View view = narrow(stacked.view, d, {index, index + 1});
  view.extents.erase(view.extents.begin() + d);
  view.strides.erase(view.strides.begin() + d);
  return view;
}

class StackOp final : public Op {
 public:
  StackOp(const Shape& part, std::string dim) : Op("stack", {part}), dim_(std::move(dim)) {}

  Tensors gradient(const Backward& backward) const override {
    return unstack(backward.gradient(), dim_);
  }

  void lower(Lowering& lowering) const override {
    const Names order = sharding.dims.names();
    for (size_t i = 0; i < lowering.inputs.size(); ++i) {
      lowering.copy(lowering.inputs[i].ordered(order), layer_of(lowering.outputs[0], dim_, i));
    }
  }

 private:
  std::string dim_;
};

class UnstackOp final : public Op {
 public:
  UnstackOp(const Shape& part, std::string dim) : Op("unstack", {part}), dim_(std::move(dim)) {}

  Tensors gradient(const Backward& backward) const override {
    const Tensor x = backward.inputs[0];
    Tensors parts = backward.gradients;
    for (Tensor& part : parts) {
      if (!part) part = cast(constant(Scope(x.graph()), sharding.dims, 0), x.type());
    }
    parts[0] = transpose(parts[0], sharding.dims.names());
    return {stack(parts, dim_, x.shape().find(dim_))};
  }

  void lower(Lowering& lowering) const override {
    for (size_t i = 0; i < lowering.outputs.size(); ++i) {
      lowering.outputs[i].view = layer_of(lowering.inputs[0], dim_, i);
    }
  }

 private:
  std::string dim_;
};

}  // namespace

Tensor stack(const Tensors& parts, const std::string& dim, int position, Where where) {
  const Check check{"stack", where};
  if (parts.empty()) check.fail("there is nothing to stack");
  const Shape& part = parts[0].shape();
  for (const Tensor& other : parts) check.same(part, other.shape());
  if (position < 0 || position > part.rank()) {
    check.fail("{} has no position {}", to_string(part), position);
  }
  Shape shape;
  for (int d = 0; d <= part.rank(); ++d) {
    if (d == position) shape.push_back({dim, static_cast<int64_t>(parts.size())});
    if (d < part.rank()) shape.push_back(part[d]);
  }
  return add_op(std::make_shared<StackOp>(part, dim), parts, {shape, parts[0].type()}, check);
}

Tensors unstack(Tensor x, const std::string& dim, Where where) {
  const Check check{"unstack", where};
  const int64_t count = check.dim(x.shape(), dim).size;
  const Shape part = x.shape().without({dim});
  return x.graph().add(std::make_shared<UnstackOp>(part, dim), {x},
                       std::vector<TensorType>(count, {part, x.type()}), check);
}

}  // namespace weft
