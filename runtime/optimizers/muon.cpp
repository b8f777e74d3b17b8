// Muon (Jordan and others, 2024): Nesterov momentum, made nearly orthogonal before it is applied.
#include <algorithm>
#include <cmath>

#include "runtime/optimizers/formulas.h"

namespace weft {
namespace {

// The dimensions that make up the matrix's rows or its columns, whichever are fewer. The other side
// gives the same result with more work, and serves where this one has too many names to double.
Names shorter_side(const Variable& variable) {
  const std::vector<int64_t>& sizes = variable.storage.file_shape;
  Names rows;
  int64_t covered = 1;
  for (const std::string& name : variable.storage.file_order) {
    if (covered >= sizes[0]) break;
    covered *= variable.shape[variable.shape.find(name)].size;
    rows.push_back(name);
  }
  const Names cols = variable.shape.without(rows).names();
  return cols.size() > 3 || (sizes[0] <= sizes[1] && rows.size() <= 3) ? rows : cols;
}

// The same tensor with `from` after each of `names` replaced by `to`.
Tensor with_marks(Tensor x, const Names& names, const char* from, const char* to) {
  for (const std::string& name : names) x = rename(x, name + from, name + to);
  return x;
}

// Five Newton-Schulz steps, which bring all singular values near 1. `side` names the rows of x.
Tensor orthogonalize(Tensor x, const Names& side) {
  constexpr double kA = 3.4445, kB = -4.775, kC = 2.0315;
  const Names all = x.shape().names();
  const Names other_side = x.shape().without(side).names();
  x = x / maximum(sqrt(sum(square(x), all)), 1e-7);
  for (int i = 0; i < 5; ++i) {
    // The Gram matrix is [side, side'], and its square sums over side".
    const Tensor primed = with_marks(x, side, "", "'");
    const Tensor gram = dot(x, primed, other_side);
    const Tensor squared = einsum(with_marks(gram, side, "'", "\""),
                                  with_marks(gram, side, "", "\""), gram.shape().names());
    x = x * kA + einsum(gram * kB + squared * kC, primed, all);
  }
  return x;
}

}  // namespace

bool suits_muon(const Variable& variable) {
  return variable.storage.file_shape.size() == 2 && describe_scope(variable.scope).numbered;
}

void muon(const ParameterStep& step, const Optimizer& optimizer) {
  const Tensor gradient = enter(step.scope, step.gradient) * step.factor;
  const Tensor before = state(step.scope, "momentum", step.weight.shape());
  const Tensor average = before + (gradient - before) * (1 - optimizer.momentum);
  assign(before, average);
  const Tensor direction = orthogonalize(gradient + (average - gradient) * optimizer.momentum,
                                         shorter_side(step.variable));
  const std::vector<int64_t>& sizes = step.variable.storage.file_shape;
  const double stretch = std::sqrt(std::max(1.0, static_cast<double>(sizes[0]) / sizes[1]));
  assign(step.weight, enter(step.scope, step.weight) * (1 - step.rate * step.decay) -
                          direction * (step.rate * stretch));
}

}  // namespace weft
