// AdamW (Loshchilov and Hutter, 2019), as one kernel.
#include <algorithm>
#include <cmath>

#include "runtime/optimizers/formulas.h"

namespace weft {
namespace {

// 1 - beta^count, which is 1 - exp(-a). In fp32 that subtraction loses most digits while a is
// small, so there the Taylor series serves.
Scalar one_minus_power(double beta, Scalar count) {
  const Scalar a = count * -std::log(std::max(beta, 1e-30));
  Scalar series = 1 - a / 7;
  for (int n = 6; n > 1; --n) series = 1 - a / n * series;
  return select(a < 0.25, a * series, 1 - exp(-a));
}

}  // namespace

StepCount count_step(const Scope& scope, const Optimizer& optimizer) {
  const Tensor before = state(scope, kStepCount, {});
  const Tensors results = map_many("count", {before}, [&](const Scalars& x) -> Scalars {
    const Scalar count = x[0] + 1;
    return {count, 1 / one_minus_power(optimizer.beta1, count),
            1 / sqrt(one_minus_power(optimizer.beta2, count))};
  });
  assign(before, results[0]);
  return {results[0], results[1], results[2]};
}

void adamw(const ParameterStep& step, const Optimizer& optimizer) {
  const Tensor first = state(step.scope, "mean", step.weight.shape());
  const Tensor second = state(step.scope, "variance", step.weight.shape());
  const Tensors results =
      map_many("adamw",
               {step.weight, step.gradient, step.factor, step.rate, first, second,
                step.step.first_correction, enter(step.scope, step.step.second_correction)},
               [&](const Scalars& x) -> Scalars {
                 const Scalar g = step.scaled(x[1], x[2]);
                 const Scalar m = optimizer.beta1 * x[4] + (1 - optimizer.beta1) * g;
                 const Scalar v = optimizer.beta2 * x[5] + (1 - optimizer.beta2) * g * g;
                 const Scalar decayed = step.decay == 0 ? x[0] : x[0] * (1 - x[3] * step.decay);
                 return {decayed - x[3] * x[6] * m / (sqrt(v) * x[7] + optimizer.epsilon), m, v};
               });
  assign(step.weight, results[0]);
  assign(first, results[1]);
  assign(second, results[2]);
}

}  // namespace weft
