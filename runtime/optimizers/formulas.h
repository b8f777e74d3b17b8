// The built-in optimizers. Each assigns one parameter's new weight and state.
#pragma once

#include "runtime/graph/graph.h"
#include "runtime/ops/formula.h"
#include "runtime/optimizers/optimizer.h"

namespace weft {

// How often a parameter has been updated, this time included.
struct StepCount {
  Tensor count;
  Tensor first_correction;   // AdamW's 1 / (1 - beta1^count)
  Tensor second_correction;  // and 1 / sqrt(1 - beta2^count).
};
// Keeps the count as a state of `scope`, under a name that a user's optimizer will not choose.
constexpr const char* kStepCount = "weft_steps";
StepCount count_step(const Scope& scope, const Optimizer& optimizer);

// One parameter's part of the update.
struct ParameterStep {
  Scope scope;
  const Variable& variable;
  Tensor weight;
  Tensor gradient;
  Operand factor;  // On the gradient. It is apart, so that it can join the update's one kernel.
  Tensor rate;
  double decay;
  StepCount step;  // Without values for SGD.

  Scalar scaled(Scalar raw, Scalar by) const { return factor.tensor ? raw * by : raw; }
};

void sgd(const ParameterStep& step, const Optimizer& optimizer);
void adamw(const ParameterStep& step, const Optimizer& optimizer);
void adafactor(const ParameterStep& step);
bool suits_muon(const Variable& variable);
void muon(const ParameterStep& step, const Optimizer& optimizer);

}  // namespace weft
