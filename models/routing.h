// Mixtures of experts in which a token goes to several, as in GShard and Mixtral. <weft/weft.h>
// leaves this out, so that programs with their own under these names still compile.
#pragma once

#include <functional>

#include "runtime/ops/ops.h"

namespace weft {

struct Routing {
  Dim experts;
  int64_t top_k = 2;
  // An expert has room for this many times its even share of an example's tokens, and takes them
  // in their order. With 0 it has room for all, and so works as if it got all.
  double capacity = 0;
  bool normalizes = true;  // Whether a token's weights are scaled to add up to 1.
};

struct Mixed {
  Tensor output;  // The weighted sum of the results of those experts that had room.
  // Both are [batch, route], where route has an index for each expert. A balancing loss is the sum
  // of their product, times the number of experts.
  Tensor load;         // The share of the tokens that chose the expert.
  Tensor probability;  // The router's mean for it.
};

// x is [batch, position, embed], and each example is routed by itself, by a linear layer in the
// scope `router`. `expert` maps [experts, batch, slot, embed] to the same.
Mixed mix_experts(const Scope& router, Tensor x, const Routing& how,
                  const std::function<Tensor(Tensor)>& expert);

}  // namespace weft
