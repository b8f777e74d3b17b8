// From a step's gradients to its new weights: clipping, and then an optimizer for each parameter.
#pragma once

#include "runtime/optimizers/accumulation.h"
#include "runtime/optimizers/optimizer.h"

namespace weft {

struct Updating {
  Tensor learning_rate;
  Tensor gradient_scale;  // Optional: a scalar that all gradients are still to be multiplied by.
  // Whether every run updates the same parameters, which can then share one count of their steps.
  // Otherwise each has its own, as in PyTorch.
  bool shares_count = false;
};

// Gives the gradient's norm before clipping, if the optimizer clips.
Tensor update_weights(const ParameterGradients& gradients, const Optimizer& optimizer,
                      const Updating& how);

bool is_optimizer_state(const std::string& name);
bool is_step_count(const std::string& name);

}  // namespace weft
