#include "runtime/ops/gradients.h"

#include "runtime/ops/backpropagate.h"
#include "runtime/ops/ops.h"
#include "runtime/ops/view.h"

namespace weft {
namespace {

// A view of the function's result. The function's operands follow that as the op's own.
class CustomGradientOp final : public ViewOp {
 public:
  CustomGradientOp(int rank, GradientFunction function, Where where)
      : ViewOp("custom_gradient", rank), function_(std::move(function)), where_(where) {}

  Tensors gradient(const Backward& backward) const override {
    const Check check{name, where_};
    const Tensors operands(backward.inputs.begin() + 1, backward.inputs.end());
    Tensors found = function_(operands, backward.outputs[0], backward.gradient());
    if (found.size() != operands.size())
      check.fail("it gives {} gradients for {} operands", found.size(), operands.size());
    for (size_t i = 0; i < found.size(); ++i) {
      if (found[i]) check.same(found[i].shape(), operands[i].shape());
    }
    found.insert(found.begin(), Tensor());
    return found;
  }

 private:
  GradientFunction function_;
  Where where_;
};

}  // namespace

std::vector<Tensor> gradients(Tensor y, const std::vector<Tensor>& xs, Where where) {
  const Check check{"gradients", where};
  if (y.shape().rank() != 0) check.fail("{} is no scalar; sum it first", to_string(y.shape()));
  std::map<int, Tensor> by_id;
  for (const Tensor& x : xs) {
    if (&x.graph() != &y.graph()) check.fail("a tensor was kept from an earlier call of the model");
    if (x.type() == DType::i32) check.fail("{} is i32, and has no gradient", to_string(x.shape()));
  }
  backpropagate(y, xs, [&](int i, Tensor gradient) { by_id[xs[i].id()] = gradient; });
  Tensors results;
  for (const Tensor& x : xs) {
    const Tensor found = by_id[x.id()];
    results.push_back(found ? transpose(found, x.shape().names())
                            : constant(Scope(y.graph()), x.shape(), 0, where));
  }
  return results;
}

Tensor custom_gradient(const std::vector<Tensor>& operands, Tensor result,
                       GradientFunction gradient, Where where) {
  Tensors inputs = operands;
  inputs.insert(inputs.begin(), result);
  return add_op(
      std::make_shared<CustomGradientOp>(result.shape().rank(), std::move(gradient), where), inputs,
      {result.shape(), result.type()}, {"custom_gradient", where});
}

void freeze(const Scope& scope) {
  Names& frozen = scope.graph().tracing.frozen;
  if (!any_covers(frozen, scope.path())) frozen.push_back(scope.path());
}

}  // namespace weft
