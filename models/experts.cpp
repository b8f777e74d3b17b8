#include "models/experts.h"

#include <algorithm>
#include <limits>

#include "models/routing.h"

namespace weft {

Routed switch_layer(const Scope& scope, Tensor x, const Dim& experts, double capacity,
                    const std::function<Tensor(Tensor)>& expert) {
  // Here a capacity of 0 is the least room, and not room for all.
  const Routing how{.experts = experts,
                    .top_k = 1,
                    .capacity = std::max(capacity, std::numeric_limits<double>::min()),
                    .normalizes = false};
  const Mixed mixed = mix_experts(scope / "router", x, how, expert);
  return {mixed.output, sum(mixed.load * mixed.probability, {"route"}) * experts.size};
}

}  // namespace weft
