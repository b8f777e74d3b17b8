// A training step in parts: the gradients of one or more micro-batches, then one update.
#pragma once

#include <map>
#include <optional>

#include "runtime/graph/graph.h"
#include "runtime/train/optimizer.h"

namespace weft {

constexpr const char* kOptimizerScope = "optimizer";

class Update {
 public:
  explicit Update(Graph& graph) : graph_(graph) {}

  // Adds the backward pass of the latest forward pass. Gradients stay partial until the `last` one,
  // which hands each to the optimizer as it appears.
  void add_gradients(Tensor loss, bool last);
  // Gives the gradient's norm before clipping, if the optimizer clips.
  Tensor apply(Tensor learning_rate, const Optimizer& optimizer);

 private:
  void deliver_gradient(int variable);

  Graph& graph_;
  std::map<int, Tensor> sums_;  // By variable.
  std::map<int, Tensor> delivered_;
};

// The value of a scalar input that depends on the step alone, if `name` is one.
std::optional<double> scalar_of_step(const std::string& name, int64_t step);

}  // namespace weft
