#include "runtime/optimizers/accumulation.h"

#include <algorithm>

#include "runtime/ops/backpropagate.h"
#include "runtime/ops/formula.h"
#include "runtime/ops/view.h"

namespace weft {

Scope optimizer_scope(Graph& graph, const Variable& variable) {
  std::string path = variable.name;
  std::ranges::replace(path, '.', '/');
  return Scope(graph, kOptimizerScope) / path;
}

void Accumulation::add(Tensor loss, bool last) {
  Tensors reads;
  std::vector<int> variables;
  for (int v = 0; v < std::ssize(graph_.stored()); ++v) {
    if (!is_trained(graph_.stored()[v].variable)) continue;
    for (const Tensor& read : graph_.stored()[v].reads) {
      if (read.id() < first_new_tensor_) continue;
      reads.push_back(read);
      variables.push_back(v);
    }
  }
  ParameterGradients arrivals;
  graph_.begin_pass(Phase::backward);
  backpropagate(loss, reads, [&](int i, Tensor gradient) {
    const int variable = variables[i];
    if (const auto earlier = partial_.extract(variable)) gradient = earlier.mapped() + gradient;
    // The gradient at a parameter's first read is the last to arrive.
    const bool complete = i == 0 || variables[i - 1] != variable;
    if (complete && (last || is_split_like_batch(variable))) {
      arrivals[variable] = deliver_gradient(variable, gradient);
    } else {
      partial_[variable] = gradient;
    }
  });
  for (const auto& [variable, gradient] : partial_) {
    if (last) arrivals[variable] = deliver_gradient(variable, gradient);
  }
  graph_.phase = Phase::update;
  for (const auto& [variable, gradient] : arrivals) add_into(delivered_[variable], gradient);
  graph_.begin_pass(Phase::forward);
  first_new_tensor_ = graph_.tensor_count();
}

bool Accumulation::is_trained(const Variable& variable) const {
  if (graph_.tracing.adapters.rank > 0 && !is_adapter(variable.name)) return false;
  return !any_covers(graph_.tracing.frozen, variable.name) &&
         (scopes_.empty() || any_covers(scopes_, variable.name));
}

bool Accumulation::is_split_like_batch(int variable) const {
  const Variable& stored = graph_.stored()[variable].variable;
  return (rules_.apply(stored.shape, stored.scope).used_axes() &
          rules_.apply({graph_.tracing.micro_batch.batch}, stored.scope).used_axes()) != 0;
}

Tensor Accumulation::deliver_gradient(int variable, Tensor gradient) const {
  const Variable& stored = graph_.stored()[variable].variable;
  return deliver(optimizer_scope(graph_, stored), stored.name + ".grad", gradient);
}

}  // namespace weft
