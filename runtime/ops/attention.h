// What the two forms of attention share.
#pragma once

#include "runtime/graph/graph.h"
#include "runtime/ops/ops.h"

namespace weft {

// A call of attention() after its shapes were checked.
struct AttentionProblem {
  Scope scope;
  Tensor q, k, v;
  // With the scale filled in. `causal` and `window` are set only if the queries start at 0. While
  // generating, `starts` and `ends` stand for them.
  Attending how;
  Shape scores;         // q's other dimensions, then the queries and the keys.
  std::string grouped;  // The dimension that k and v have fewer of, if there is one.
  Tensor starts, ends;  // Optional, i32: a query sees only the keys in [start, end).
};

// One op for each direction. No tensor, where the layout or the sizes do not allow that.
Tensor fused_attention(const AttentionProblem& problem, const Check& check);

// Each element along `dim`, `times` times in a row, in `scope`.
Tensor repeat_each(const Scope& scope, Tensor x, const std::string& dim, int64_t times);

}  // namespace weft
