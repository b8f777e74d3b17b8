// Adds up the parameters' gradients over the micro-batches of a step.
#pragma once

#include <map>

#include "layouts/rules.h"
#include "runtime/graph/graph.h"

namespace weft {

constexpr const char* kOptimizerScope = "optimizer";

// "optimizer/h/0/mlp/weight", where a parameter's gradient ends up and its update is made.
Scope optimizer_scope(Graph& graph, const Variable& variable);

// By the variable's number in the graph.
using ParameterGradients = std::map<int, Tensor>;

class Accumulation {
 public:
  // Takes the gradients of all parameters that are not frozen, or of those in `scopes` if given.
  explicit Accumulation(Graph& graph, Rules rules = Rules(), Names scopes = {})
      : graph_(graph), rules_(std::move(rules)), scopes_(std::move(scopes)) {}

  // Adds the backward pass of one micro-batch. Until the `last` one, each rank keeps its own
  // partial sums, and so there is one all-reduce a step. FSDP is the exception: a partial gradient
  // would be as large as the gathered parameter, so it is reduce-scattered each time.
  void add(Tensor loss, bool last);
  // After the last micro-batch.
  const ParameterGradients& gradients() const { return delivered_; }

 private:
  bool is_trained(const Variable& variable) const;
  bool is_split_like_batch(int variable) const;
  Tensor deliver_gradient(int variable, Tensor gradient) const;

  Graph& graph_;
  Rules rules_;
  Names scopes_;
  int first_new_tensor_ = 0;  // Those before it belong to earlier micro-batches.
  ParameterGradients partial_;
  ParameterGradients delivered_;
};

}  // namespace weft
