// Adds up the sums and weights that a task's programs give for its loss and metrics.
#pragma once

#include "runtime/engine/engine.h"
#include "runtime/report/test_result.h"

namespace weft {

class Totals {
 public:
  void add(const Results& results);
  // Zero where nothing had any weight.
  double loss() const;
  bool loss_has_weight() const { return !weights_.contains("loss") || weights_.at("loss") != 0; }
  // Without those for which nothing had any weight.
  Metrics metrics() const;

 private:
  Metrics sums_;
  Metrics weights_;  // A sum without one is a mean already.
};

}  // namespace weft
