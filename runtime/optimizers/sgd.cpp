// Stochastic gradient descent with momentum, as one kernel.
#include "runtime/optimizers/formulas.h"

namespace weft {

void sgd(const ParameterStep& step, const Optimizer& optimizer) {
  const double momentum = optimizer.momentum;
  std::vector<Operand> operands = {step.weight, step.gradient, step.factor, step.rate};
  if (momentum != 0) operands.emplace_back(state(step.scope, "momentum", step.weight.shape()));
  const Tensors results = map_many("sgd", operands, [&](const Scalars& x) -> Scalars {
    Scalar direction = step.scaled(x[1], x[2]);
    if (step.decay != 0) direction = direction + step.decay * x[0];
    if (momentum == 0) return {x[0] - x[3] * direction};
    direction = momentum * x[4] + direction;
    return {x[0] - x[3] * direction, direction};
  });
  assign(step.weight, results[0]);
  if (momentum != 0) assign(operands[4].tensor, results[1]);
}

}  // namespace weft
