// A task's loss and metrics as weighted means over all micro-batches and ranks.
#pragma once

#include "runtime/graph/graph.h"
#include "runtime/tasks/task.h"

namespace weft {

class Means {
 public:
  // `real` is 0 for the examples that only fill the batch. With `share`, which is 1 over their
  // number in the step, a loss without weights is divided at once, and needs no sum of weights.
  // Gives the micro-batch's part of what training minimizes.
  Tensor add(const Loss& loss, Tensor real, Tensor share = {});
  // What the sum of those parts is still to be multiplied by, if anything.
  Tensor scale() const;
  // Gives the graph a kSumOf and a kWeightOf for each.
  void add_outputs(Graph& graph) const;

 private:
  struct Mean {
    Tensor sum, weight;
  };
  Tensor add_to(const std::string& name, Tensor each, Tensor weight, bool sums_weights);

  std::map<std::string, Mean> means_;
};

// Refuses a name that metrics.jsonl or summary.json has a use for.
void check_metric_name(const std::string& name);

}  // namespace weft
