// Reductions over named dimensions, which give f32, and what is built on them.
#include <cmath>

#include "runtime/graph/graph.h"
#include "runtime/ops/formula.h"

namespace weft {
namespace {

using kernels::Reduction;

class ReduceOp final : public Op {
 public:
  ReduceOp(std::string_view op_name, Sharding how, Reduction reduction, Names over)
      : Op(std::string(op_name), std::move(how)), reduction_(reduction), over_(std::move(over)) {}

  Tensors gradient(const Backward& backward) const override {
    const Tensor x = backward.inputs[0];
    const Tensor y = backward.outputs[0];
    const Tensor g = backward.gradient();
    if (reduction_ == Reduction::sum) return {broadcast(cast(g, backward.type(0)), x.shape())};
    if (reduction_ == Reduction::log_sum_exp) {
      return {map("softmax", {x, y, g}, [](const Scalars& v) { return exp(v[0] - v[1]) * v[2]; })};
    }
    const Tensor chosen = equal(x, y);
    return {chosen * (g / sum(chosen, over_))};  // Ties share it.
  }

  void lower(Lowering& lowering) const override {
    const Local& x = lowering.inputs[0];
    Names order = lowering.outputs[0].shape->names();
    const Names reduced = x.shape->without(order).names();
    order.insert(order.end(), reduced.begin(), reduced.end());
    lowering.emit(
        kernels::Reduce{kernels::identity_expr(), reduction_, static_cast<int>(reduced.size())},
        {x.ordered(order)}, {lowering.outputs[0].view});
  }

 private:
  Reduction reduction_;
  Names over_;
};

Tensor reduce(Tensor x, const Names& over, Reduction reduction, const Check& check) {
  check.has_all(x.shape(), over);
  if (over.empty()) return x;
  const Shape shape = x.shape().without(over);
  const Sharding sharding{.dims = reduction == Reduction::log_sum_exp ? shape : x.shape(),
                          .combine = reduction == Reduction::max   ? Combine::max
                                     : reduction == Reduction::min ? Combine::min
                                                                   : Combine::sum};
  return add_op(std::make_shared<ReduceOp>(check.op, sharding, reduction, over), {x}, {shape},
                check);
}

Tensor range_beside(Tensor x, const std::string& over, const Check& check) {
  const Scope scope = scope_beside(x);
  return range(scope, check.dim(x.shape(), over), check.where);
}

}  // namespace

Tensor sum(Tensor x, const Names& over, Where where) {
  return reduce(x, over, Reduction::sum, {"sum", where});
}

Tensor max(Tensor x, const Names& over, Where where) {
  return reduce(x, over, Reduction::max, {"max", where});
}

Tensor min(Tensor x, const Names& over, Where where) {
  return reduce(x, over, Reduction::min, {"min", where});
}

Tensor mean(Tensor x, const Names& over, Where where) {
  const Tensor total = reduce(x, over, Reduction::sum, {"mean", where});
  return total * (static_cast<double>(total.shape().elements()) / x.shape().elements());
}

Tensor log_sum_exp(Tensor x, const std::string& over, Where where) {
  const Check check{"log_sum_exp", where};
  if (x.graph().can_fuse({x}, x.shape(), {check.dim(x.shape(), over)})) {
    return reduce(x, {over}, Reduction::log_sum_exp, check);
  }
  const Tensor peak = stop_gradient(max(x, {over}));
  const auto shifted = [](const Scalars& v) { return exp(v[0] - v[1]); };
  return log(sum(map("exp", {x, peak}, shifted, DType::f32), {over})) + peak;
}

Tensor softmax(Tensor x, const std::string& over, Where where) {
  return map("softmax", {x, log_sum_exp(x, over, where)},
             [](const Scalars& v) { return exp(v[0] - v[1]); });
}

Tensor argmax(Tensor x, const std::string& over, Where where) {
  const Check check{"argmax", where};
  const Tensor indices = range_beside(x, over, check);
  const double last = static_cast<double>(indices.shape().elements() - 1);
  const auto index_of_peak = [&](const Scalars& v) {
    return select(equals(v[0], v[1]), v[2], last);
  };
  const Tensor found = map("argmax", {x, max(x, {over}), indices}, index_of_peak, DType::f32);
  return cast(min(found, {over}), DType::i32);
}

TopK top_k(Tensor x, const std::string& over, const Dim& k, Where where) {
  const Check check{"top_k", where};
  const Tensor indices = range_beside(x, over, check);
  constexpr int64_t kMost = 256;  // Each takes a pass over x.
  if (k.size < 1 || k.size > std::min(kMost, indices.shape().elements())) {
    check.fail("cannot take {} of '{}' in {}; the limit is {}", k.size, over, to_string(x.shape()),
               kMost);
  }
  // What is taken becomes -inf, so a real -inf must first rise above that.
  Tensor rest = maximum(cast(stop_gradient(x), DType::f32), std::numeric_limits<float>::lowest());
  Tensors found;
  for (int64_t i = 0; i < k.size; ++i) {
    found.push_back(argmax(rest, over));
    rest = weft::where(equal(indices, found.back()), -INFINITY, rest);
  }
  const Tensor stacked = stack(found, k.name, found[0].shape().rank(), where);
  return {gather(x, stacked, over, where), stacked};
}

}  // namespace weft
