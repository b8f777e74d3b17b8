// Scaled dot-product attention: its checks, its masks, and its plain form, which stores the scores
// and serves wherever the fused form cannot.
#include "runtime/ops/attention.h"

#include <cmath>

#include "kernels/random.h"
#include "runtime/ops/formula.h"
#include "runtime/ops/sources.h"

namespace weft {
namespace {

// The dimension of which the keys have fewer than the queries, or "".
std::string grouped_dim(const Shape& of_queries, const Shape& of_keys, const Attending& how,
                        const Check& check) {
  std::string grouped;
  Shape expected = of_queries.without({how.queries});
  for (const Dim& dim : of_queries.without({how.queries, how.depth})) {
    const int at = of_keys.find(dim.name);
    if (at < 0 || of_keys[at].size == dim.size || !grouped.empty()) continue;
    if (dim.size % of_keys[at].size != 0) {
      check.fail("'{}' of the queries {} is no multiple of that of the keys {}", dim.name,
                 to_string(of_queries), to_string(of_keys));
    }
    grouped = dim.name;
    expected = expected.replace(grouped, {of_keys[at]});
  }
  check.same(expected, of_keys.without({how.keys}));
  return grouped;
}

void check_within(const char* what, Tensor x, const Shape& allowed, const Check& check) {
  const auto is_allowed = [&](const Dim& dim) { return std::ranges::count(allowed, dim) > 0; };
  if (std::ranges::all_of(x.shape(), is_allowed)) return;
  check.fail("{} is {}, and may have only dimensions of {}", what, to_string(x.shape()),
             to_string(allowed));
}

void check_options(const Scope& scope, const Attending& how, const Shape& scores,
                   const Check& check) {
  if (!(how.dropout >= 0 && how.dropout < 1)) {
    check.fail("the dropout rate is {}, and must be at least 0 and below 1", how.dropout);
  }
  if (!std::isfinite(how.scale)) check.fail("the scale is {}", how.scale);
  if (how.window < 0) check.fail("the window is {}; give a number of keys, or 0", how.window);
  if (how.window > 0 && !how.causal) check.fail("a window needs causal attention");
  if (how.bias) check_within("the bias", how.bias, scores, check);
  if (how.lengths) {
    check_within("`lengths`", how.lengths, scores.without({how.queries, how.keys}), check);
    if (how.lengths.type() != DType::i32)
      check.fail("`lengths` is {}; cast it to i32", name_of(how.lengths.type()));
  }
  if (how.causal && scope.positions()) {
    check.dim(scope.positions().shape(), how.queries);
    check_within("scope.positions()", scope.positions(), scores.without({how.keys}), check);
  }
}

// Makes the causal mask and the window a part of `starts` and `ends`. `own` is each query's own
// key.
void bound_causally(AttentionProblem& p, Tensor own) {
  if (p.how.window > 0) {
    const Tensor oldest = own - static_cast<double>(p.how.window - 1);
    p.starts = cast(p.starts ? maximum(p.starts, oldest) : oldest, DType::i32);
  }
  p.ends = cast(p.ends ? minimum(p.ends, own + 1) : own + 1, DType::i32);
  p.how.causal = false;
  p.how.window = 0;
}

// Turns the masks that are known only at run time into a range of keys for each query.
void bound_keys(AttentionProblem& p) {
  const Scope& scope = p.scope;
  p.ends = p.how.lengths;
  if (!p.how.causal || (!scope.offset() && !scope.positions())) return;
  Tensor own = range(scope, p.q.dim(p.how.queries));
  if (scope.offset()) own = own + scope.offset();
  if (scope.positions()) {
    p.starts = cast(own - scope.positions(), DType::i32);
    scope.graph().tracing.masked_documents = true;
  }
  if (scope.offset()) bound_causally(p, own);
}

// Like softmax, but a row of -inf gives zeros.
Tensor softmax_or_zeros(Tensor scores, const std::string& keys) {
  const Tensor greatest = stop_gradient(max(scores, {keys}));
  const Tensor peak = where(equal(greatest, -INFINITY), 0, greatest);
  const Tensor powers = map(
      "exp", {scores, peak}, [](const Scalars& x) { return exp(x[0] - x[1]); }, DType::f32);
  const Tensor total = sum(powers, {keys});
  return cast(powers / (total + equal(total, 0)), scores.type());
}

Tensor plain_attention(AttentionProblem p) {
  const Scope& scope = p.scope;
  const Attending& how = p.how;
  const bool may_see_nothing = p.starts || how.lengths || how.bias || how.window > 0;
  if (how.causal) bound_causally(p, range(scope, p.q.dim(how.queries)));
  const int64_t group = p.grouped.empty() ? 1 : p.q.dim(p.grouped).size / p.k.dim(p.grouped).size;
  const Tensor k = enter(scope, repeat_each(scope, p.k, p.grouped, group));
  Tensor scores = einsum(p.q, k, p.scores.names()) * how.scale;
  if (how.bias) scores = scores + how.bias;
  const Tensor key = range(scope, k.dim(how.keys));
  if (p.starts) scores = where(less(key, p.starts), -INFINITY, scores);
  if (p.ends) scores = where(less(key, p.ends), scores, -INFINITY);
  Tensor weights = may_see_nothing ? softmax_or_zeros(scores, how.keys) : softmax(scores, how.keys);
  if (how.dropout > 0) {
    weights =
        drop(weights, coarse_uniform(scope, p.scores, kernels::kCoarseGroup, {}), how.dropout);
  }
  return einsum(weights, repeat_each(scope, p.v, p.grouped, group), p.q.shape().names());
}

}  // namespace

Tensor attention(const Scope& scope, Tensor q, Tensor k, Tensor v, const Attending& how,
                 Where where) {
  const Check check{"attention", where};
  const Dim& queries = check.dim(q.shape(), how.queries);
  const Dim& keys = check.dim(k.shape(), how.keys);
  const Dim& depth = check.dim(q.shape(), how.depth);
  check.same(k.shape(), v.shape());
  const std::string grouped = grouped_dim(q.shape(), k.shape(), how, check);
  const Shape scores = q.shape().without({queries, depth}) + Shape{queries, keys};
  check.valid(scores);
  check_options(scope, how, scores, check);

  // A cache is read in its own type, since a cast would cost all of it at every token.
  const DType result_type = scope.graph().options().compute_type;
  const DType type = scope.offset() && k.type() == DType::f32 ? DType::f32 : result_type;
  AttentionProblem p{scope, cast(q, type), cast(k, type), enter(scope, cast(v, type)),
                     how,   scores,        grouped};
  if (how.scale == 0) p.how.scale = 1 / std::sqrt(static_cast<float>(depth.size));
  if (!scope.training()) p.how.dropout = 0;
  if (how.window >= std::max(keys.size, queries.size)) p.how.window = 0;
  // A softmax does not notice what is added to all of its scores.
  if (how.bias) p.how.bias = how.bias.shape().has(how.keys) ? how.bias : Tensor();
  if (p.how.bias && p.how.bias.type() == DType::i32) p.how.bias = cast(how.bias, DType::f32);
  bound_keys(p);
  const Tensor fused = fused_attention(p, check);
  return cast(fused ? fused : plain_attention(p), result_type);
}

}  // namespace weft
