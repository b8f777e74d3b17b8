// Taking gradients, and saying what a function's gradient is.
#pragma once

#include <functional>
#include <vector>

#include "runtime/graph/tensor.h"

namespace weft {

// The gradient of the scalar `y` with respect to each of `xs`, which are any tensors that it was
// computed from. One that `y` does not depend on gets zeros.
//
// A loss may depend on the results, as a gradient penalty does. That is refused if they pass
// through layer norm, attention, pooling, `gather` or a classifier's fused loss.
std::vector<Tensor> gradients(Tensor y, const std::vector<Tensor>& xs, Where where = {});

// From a function's operands, its result and the result's gradient, gives each operand's gradient,
// or a Tensor without a value for zero. It is called later, so it must capture by value.
using GradientFunction = std::function<std::vector<Tensor>(const std::vector<Tensor>& operands,
                                                           Tensor result, Tensor gradient)>;

// `result`, with `gradient` in the place of the gradient of the ops that made it from `operands`.
Tensor custom_gradient(const std::vector<Tensor>& operands, Tensor result,
                       GradientFunction gradient, Where where = {});

// Optimizers leave the scope's parameters as they are, and keep no state for them. Call it before
// the scope's layers, so that its batch norms use their running statistics.
void freeze(const Scope& scope);

}  // namespace weft
