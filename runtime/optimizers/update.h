// A training step in parts: the gradients of one or more micro-batches, then one update.
#pragma once

#include <map>
#include <optional>

#include "layouts/rules.h"
#include "runtime/graph/graph.h"
#include "runtime/optimizers/optimizer.h"

namespace weft {

constexpr const char* kOptimizerScope = "optimizer";

class Update {
 public:
  explicit Update(Graph& graph, Rules rules = Rules()) : graph_(graph), rules_(std::move(rules)) {}

  // Adds the backward pass of the latest forward pass. Gradients stay partial until the `last` one,
  // which hands each to the optimizer as it appears. But a partial gradient is as large as the
  // gathered parameter, so that of a parameter split over the batch's axes is handed over each
  // time.
  void add_gradients(Tensor loss, bool last);
  // Gives the gradient's norm before clipping, if the optimizer clips.
  Tensor apply(Tensor learning_rate, const Optimizer& optimizer);

 private:
  bool is_split_like_batch(int variable) const;
  Tensor deliver_gradient(int variable, Tensor gradient) const;

  Graph& graph_;
  Rules rules_;
  std::map<int, Tensor> sums_;  // By variable.
  std::map<int, Tensor> delivered_;
};

// The value of a scalar input that depends on the step alone, if `name` is one.
std::optional<double> scalar_of_step(const std::string& name, int64_t step);

}  // namespace weft
