// The layouts worth trying for a model, read off its graph. No model is known by name.
#pragma once

#include <vector>

#include "runtime/graph/graph.h"
#include "runtime/settings/strategy_names.h"

namespace weft {

class Candidates {
 public:
  explicit Candidates(const Graph& graph);

  // Sets of dimensions to split together over the model's axes: single ones, and sets that split
  // most weights while no weight has two of them.
  const std::vector<Names>& model_splits() const { return model_splits_; }
  // Whether every rank gets a part of each of `dims`.
  bool divides(const Names& dims, int parts) const;

  // The rules with the batch over `data` and `dims` over `model`, both lists of axis names: first
  // plain, then with each way of splitting the state, the sequence or a set of experts as well.
  Names layouts(const Names& data, const Names& model, const Names& dims) const;

  // Nothing, if the model lacks what the strategy splits.
  std::optional<std::string> layout_for(const Strategy& strategy, const Names& data,
                                        const Names& model) const;

 private:
  std::optional<std::string> rules(const Names& data, const Names& model, const Names& dims,
                                   Strategy::State state, bool splits_sequence,
                                   bool splits_experts) const;
  int64_t weight_of(const std::string& dim, const Names& unless_with = {}) const;

  std::vector<Shape> parameters_;
  int64_t total_ = 0;
  Shape dims_;      // Of the parameters, those in the most elements first.
  Names sequence_;  // The dimensions of the tokens besides the batch.
  Names experts_;   // Dimensions along which there is one matrix each.
  std::vector<Names> model_splits_;
};

}  // namespace weft
