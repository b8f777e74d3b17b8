// The one element-wise op, which evaluates a formula.
#include <algorithm>
#include <cmath>

#include "kernels/prune.h"
#include "runtime/graph/graph.h"
#include "runtime/ops/formula.h"

namespace weft {
namespace {

using kernels::Expr;
using kernels::Fn;

Scalar new_input(Expr& expr, size_t number) {
  expr.terms.push_back({Fn::input, {static_cast<int>(number)}});
  return {expr, static_cast<int>(expr.terms.size()) - 1};
}

Tensors add_map(const std::string& name, Expr expr, const Tensors& inputs, const Shape& shape,
                DType type, const Check& check);

class MapOp final : public Op {
 public:
  MapOp(const std::string& op_name, Expr expr, const Shape& shape, bool adds)
      : Op(op_name, {.dims = shape, .adds = adds}, Role::pointwise), expr_(std::move(expr)) {
    differentiable = expr_.results.size() == 1;
  }

  Tensors gradient(const Backward& backward) const override {
    const int count = static_cast<int>(backward.inputs.size());
    Expr expr = expr_;
    Tensors operands = backward.inputs;
    const Scalar seed = new_input(expr, operands.size());
    operands.push_back(backward.gradient());
    const auto slopes = differentiate(expr, count, seed);
    if (expr.terms[expr_.results[0]].fn != Fn::input) {
      expr.terms[expr_.results[0]] = {Fn::input, {static_cast<int>(operands.size())}};
      operands.push_back(backward.outputs[0]);
    }
    Tensors gradients(count);
    for (int i = 0; i < count; ++i) {
      if (!backward.wanted[i] || !slopes[i]) continue;
      const Names repeated = sharding.dims.without(backward.inputs[i].shape().names()).names();
      Tensor gradient = backward.gradient();
      if (slopes[i]->term != seed.term) {
        expr.results = {slopes[i]->term};
        gradient = add_map(name + "_gradient", expr, operands, sharding.dims,
                           repeated.empty() ? backward.type(i) : DType::f32, {name})[0];
      }
      gradients[i] = sum(gradient, repeated);
    }
    return gradients;
  }

  bool holds_infinity() const override {
    return std::ranges::any_of(expr_.terms,
                               [](const kernels::Term& term) { return std::isinf(term.value); });
  }

  void lower(Lowering& lowering) const override {
    std::vector<kernels::View> reads;
    std::vector<kernels::View> writes;
    for (const Local& in : lowering.inputs) reads.push_back(in.spread_over(lowering.outputs[0]));
    for (const Local& out : lowering.outputs) writes.push_back(out.view);
    lowering.emit(kernels::Map{expr_}, std::move(reads), std::move(writes));
  }

 private:
  Expr expr_;
};

Tensors add_map(const std::string& name, Expr expr, const Tensors& inputs, const Shape& shape,
                DType type, const Check& check) {
  Tensors used;
  for (int i : kernels::prune(expr)) used.push_back(inputs[i]);
  const bool adds = kernels::is_plain_sum(expr) && std::ranges::all_of(used, [&](Tensor term) {
                      return term.shape().rank() == shape.rank();
                    });
  std::vector<TensorType> outputs(expr.results.size(), {shape, type});
  return inputs.front().graph().add(std::make_shared<MapOp>(name, std::move(expr), shape, adds),
                                    used, std::move(outputs), check);
}

Tensors map_operands(const std::string& name, const std::vector<Operand>& operands,
                     const std::function<Scalars(const Scalars&)>& formula,
                     std::optional<DType> type) {
  const Check check{name, operands.back().where};
  Expr expr;
  Scalars args;
  Tensors inputs;
  for (const Operand& operand : operands) {
    if (operand.tensor) {
      args.push_back(new_input(expr, inputs.size()));
      inputs.push_back(operand.tensor);
    } else {
      expr.terms.push_back({.fn = Fn::constant, .value = operand.number});
      args.emplace_back(expr, static_cast<int>(expr.terms.size()) - 1);
    }
  }
  if (inputs.empty()) check.fail("no operand is a tensor");
  for (const Scalar& result : formula(args)) expr.results.push_back(result.term);

  Tensors by_rank = inputs;
  std::stable_sort(by_rank.begin(), by_rank.end(),
                   [](Tensor a, Tensor b) { return a.shape().rank() > b.shape().rank(); });
  Shape shape;
  for (const Tensor& operand : by_rank) {
    shape = check.united(shape, operand.shape());
    if (!type && operand.type() != DType::i32) type = operand.type();
  }
  return add_map(name, std::move(expr), inputs, shape, type.value_or(DType::f32), check);
}

}  // namespace

Tensor map(const std::string& name, const std::vector<Operand>& operands,
           const std::function<Scalar(const Scalars&)>& formula, std::optional<DType> type) {
  return map_operands(
      name, operands, [&](const Scalars& args) { return Scalars{formula(args)}; }, type)[0];
}

Tensors map_many(const std::string& name, const std::vector<Operand>& operands,
                 const std::function<Scalars(const Scalars&)>& formula, DType type) {
  return map_operands(name, operands, formula, type);
}

Tensor add_all(const Tensors& terms) {
  if (terms.size() == 1) return terms.front();
  return map("add", {terms.begin(), terms.end()}, [](const Scalars& x) {
    Scalar total = x[0];
    for (size_t i = 1; i < x.size(); ++i) total = total + x[i];
    return total;
  });
}

Tensor broadcast(Tensor x, const Shape& shape, Where where) {
  const Check check{"broadcast", where};
  check.same(check.united(shape, x.shape()), shape);
  if (x.shape() == shape) return x;
  return add_map("broadcast", kernels::identity_expr(), {x}, shape, x.type(), check)[0];
}

}  // namespace weft
