#include "models/cross_attention.h"

#include "runtime/graph/graph.h"

namespace weft {
namespace {

// Nothing reads `x` in the programs for later tokens, so the compiler drops all that leads to it.
Tensor kept_from_first_token(const Scope& scope, const std::string& name, Tensor x) {
  const Tensor kept = state(scope, name, x.shape());
  if (!scope.graph().tracing.reads_source) return kept;
  x = cast(x, kept.type());
  assign(kept, x);
  return x;
}

Tensor swap_names(Tensor x, const std::string& a, const std::string& b) {
  return rename(rename(rename(x, a, a + "'"), b, a), a + "'", b);
}

}  // namespace

Tensor cross_attention(const Scope& scope, Tensor q, Tensor k, Tensor v, const Attending& how,
                       Where where) {
  k = rename(k, how.queries, how.keys, where);
  v = rename(v, how.queries, how.keys, where);
  if (!scope.offset()) return attention(scope, q, k, v, how, where);
  k = kept_from_first_token(scope, "source_keys", k);
  v = kept_from_first_token(scope, "source_values", v);
  // All beams have one source, and one query each. So they are the queries of a batch of one.
  const Tensor mixed = attention(scope, swap_names(q, "batch", how.queries), k, v, how, where);
  return swap_names(mixed, "batch", how.queries);
}

}  // namespace weft
