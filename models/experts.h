// A Switch layer (Fedus, Zoph and Shazeer, 2021): each token goes to the one expert that a router
// prefers, if that expert still has room.
#pragma once

#include <functional>

#include "runtime/ops/ops.h"

namespace weft {

struct Routed {
  Tensor output;     // Zero for a token that found no room.
  Tensor imbalance;  // For each example: 1 if the load is even, and up to the number of experts.
};

// x is [batch, position, embed], and each example is routed by itself. `expert` maps
// [experts, batch, slot, embed] to the same. An expert has room for `capacity` times its even
// share.
Routed switch_layer(const Scope& scope, Tensor x, const Dim& experts, double capacity,
                    const std::function<Tensor(Tensor)>& expert);

}  // namespace weft
