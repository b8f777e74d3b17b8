// Splitting a dimension in two and merging two into one. Each outer index is a window on the merged
// dimension, so blocks that line up need no collective and the others need only a halo.
#include "runtime/graph/graph.h"
#include "runtime/ops/ops.h"

namespace weft {
namespace {

struct Factors {
  std::string merged;
  Dim outer;
  Dim inner;

  Reach reach(bool transposed) const { return {inner.size, inner.size, 0, transposed}; }
};

class SplitOp final : public Op {
 public:
  SplitOp(const Shape& shape, const Factors& dims)
      : Op("split",
           {shape.without({dims.inner}), {{0, dims.merged, dims.outer, dims.reach(false)}}}),
        dims_(dims) {}

  Tensors gradient(const Backward& backward) const override {
    return {merge(backward.gradient(), dims_.outer, dims_.inner, dims_.merged)};
  }

  void lower(Lowering& lowering) const override {
    kernels::View view = lowering.inputs[0].view;
    const int d = lowering.inputs[0].shape->find(dims_.merged);
    view.extents = lowering.outputs[0].view.extents;
    view.strides.insert(view.strides.begin() + d, view.strides[d] * dims_.inner.size);
    lowering.outputs[0].view = view;
  }

 private:
  Factors dims_;
};

class MergeOp final : public Op {
 public:
  MergeOp(const Shape& shape, const Factors& dims)
      : Op("merge", {shape, {{0, dims.outer, dims.merged, dims.reach(true)}}}), dims_(dims) {}

  Tensors gradient(const Backward& backward) const override {
    return {split(backward.gradient(), dims_.merged, dims_.outer, dims_.inner)};
  }

  void lower(Lowering& lowering) const override {
    const Local& x = lowering.inputs[0];
    Local& out = lowering.outputs[0];
    const int d = out.shape->find(dims_.merged);
    std::vector<Names> groups;
    for (const Dim& dim : *out.shape) groups.push_back({dim.name});
    groups[d] = {dims_.outer, dims_.inner};
    const int64_t begin = out.box[d].begin - x.range(dims_.outer).begin * dims_.inner.size;
    out.view = narrow(lowering.grouped(x, groups), d, {begin, begin + out.box[d].size()});
  }

 private:
  Factors dims_;
};

}  // namespace

Tensor split(Tensor x, const std::string& dim, const Dim& outer, const Dim& inner, Where where) {
  const Check check{"split", where};
  if (check.dim(x.shape(), dim).size != outer.size * inner.size) {
    check.fail("'{}' of {} is not {} times {}", dim, to_string(x.shape()), outer.size, inner.size);
  }
  const Shape shape = x.shape().replace(dim, {outer, inner});
  return add_op(std::make_shared<SplitOp>(shape, Factors{dim, outer, inner}), {x},
                {shape, x.type()}, check);
}

Tensor merge(Tensor x, const std::string& outer, const std::string& inner, const std::string& into,
             Where where) {
  const Check check{"merge", where};
  if (outer == inner) check.fail("cannot merge '{}' with itself", outer);
  const Factors dims{into, check.dim(x.shape(), outer), check.dim(x.shape(), inner)};
  if (into == inner) {  // The inner dimension stays whole, which it could not under this name.
    return merge(rename(x, inner, inner + "'"), outer, inner + "'", into, where);
  }
  const Shape shape =
      x.shape().without({inner}).replace(outer, {{into, dims.outer.size * dims.inner.size}});
  return add_op(std::make_shared<MergeOp>(shape, dims), {x}, {shape, x.type()}, check);
}

}  // namespace weft
