#include "runtime/train/totals.h"

#include "runtime/job/graphs.h"

namespace weft {

void Totals::add(const Results& results) {
  for (const auto& [name, sum] : results.scalars(kSumOf)) sums_[name] += sum;
  for (const auto& [name, weight] : results.scalars(kWeightOf)) weights_[name] += weight;
}

double Totals::loss() const {
  const auto weight = weights_.find("loss");
  return sums_.at("loss") / (weight == weights_.end() || weight->second == 0 ? 1 : weight->second);
}

Metrics Totals::metrics() const {
  Metrics means;
  for (const auto& [name, weight] : weights_) {
    if (name != "loss" && weight != 0) means[name] = sums_.at(name) / weight;
  }
  return means;
}

}  // namespace weft
