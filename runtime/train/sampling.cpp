#include "runtime/train/sampling.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "kernels/random.h"

namespace weft {

int32_t sample(std::span<const float> logits, const Sampling& sampling, int64_t draw) {
  std::vector<int32_t> order(logits.size());
  std::iota(order.begin(), order.end(), 0);
  const int64_t all = std::ssize(order);
  const int64_t kept = sampling.temperature == 0 ? 1
                       : sampling.top_k == 0     ? all
                                                 : std::min(sampling.top_k, all);
  std::partial_sort(order.begin(), order.begin() + kept, order.end(), [&](int32_t a, int32_t b) {
    return logits[a] != logits[b] ? logits[a] > logits[b] : a < b;
  });
  if (kept == 1) return order[0];
  std::vector<double> cumulative(kept);
  double total = 0;
  for (int64_t i = 0; i < kept; ++i) {
    cumulative[i] = total += std::exp((logits[order[i]] - logits[order[0]]) / sampling.temperature);
  }
  total = *std::ranges::lower_bound(cumulative, total * sampling.top_p);
  const double point = total * kernels::random_uniform(sampling.seed, draw);
  return order[std::ranges::upper_bound(cumulative, point) - cumulative.begin()];
}

}  // namespace weft
