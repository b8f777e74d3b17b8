// The loops of attention: its softmax, and the scores of a single query.
#include "kernels/cpu/simd/math.h"

namespace weft::kernels::cpu::WEFT_ISA {
namespace {

// The keys that one vector of queries sees.
struct Seen {
  Ints starts, ends;           // Of each query.
  int64_t begin, end;          // No query sees a key outside these,
  int64_t all_begin, all_end;  // and every query sees those inside these.
};

WEFT_INLINE Seen seen_by(const Scores& s, int64_t query) {
  Seen seen{{}, {}, s.keys, 0, 0, s.keys};
  __builtin_memcpy(&seen.starts, s.starts + query, sizeof(Ints));
  __builtin_memcpy(&seen.ends, s.ends + query, sizeof(Ints));
  for (int64_t i = query; i < lesser(query + kLanes, s.queries); ++i) {
    seen.begin = lesser(seen.begin, s.starts[i]);
    seen.end = greater(seen.end, s.ends[i]);
    seen.all_begin = greater(seen.all_begin, s.starts[i]);
    seen.all_end = lesser(seen.all_end, s.ends[i]);
  }
  seen.end = greater(seen.begin, seen.end);
  return seen;
}

// The scaled and biased scores of `key`, which lie at `at`; -inf where the key is hidden.
WEFT_INLINE Floats score_of(const Scores& s, const Seen& seen, int64_t key, int64_t at) {
  Floats score = load(s.values + at) * s.scale;
  if (s.bias != nullptr) score += load(s.bias + at);
  if (key >= seen.all_begin && key < seen.all_end) return score;
  const Ints keys = Ints{} + static_cast<int>(key);
  return keys < seen.starts ? splat(-kInfinity) : keys < seen.ends ? score : splat(-kInfinity);
}

WEFT_INLINE Floats dropped(const Scores& s, int64_t at, Floats x) {
  if (s.draws == nullptr) return x;
  return load(s.draws + at) >= s.dropout ? x * (1 / (1 - s.dropout)) : Floats{};
}

// Of a column of vectors in [keys, kQueryBlock].
WEFT_INLINE void clear_unseen(float* column, const Seen& seen, int64_t keys) {
  for (int64_t key = 0; key < seen.begin; ++key) store(column + key * kQueryBlock, Floats{});
  for (int64_t key = seen.end; key < keys; ++key) store(column + key * kQueryBlock, Floats{});
}

void softmax(const Scores& scores) {
  const Scores s = scores;
  for (int64_t query = 0; query < s.queries; query += kLanes) {
    const Seen seen = seen_by(s, query);
    const int64_t first = seen.begin * kQueryBlock + query;
    Floats most = splat(-kInfinity), total{};
    for (int64_t key = seen.begin, at = first; key < seen.end; ++key, at += kQueryBlock) {
      most = at_least(most, score_of(s, seen, key, at));
    }
    // A query that sees nothing gets weights of exp(-inf - 0) / 1.
    most = most == -kInfinity ? Floats{} : most;
    for (int64_t key = seen.begin, at = first; key < seen.end; ++key, at += kQueryBlock) {
      const Floats weight = exp(score_of(s, seen, key, at) - most);
      total += weight;
      store(s.values + at, weight);
    }
    total = total == 0 ? splat(1) : total;
    const Floats share = 1 / total;
    for (int64_t key = seen.begin, at = first; key < seen.end; ++key, at += kQueryBlock) {
      store(s.values + at, dropped(s, at, load(s.values + at) * share));
    }
    clear_unseen(s.values + query, seen, s.keys);
    store(s.log_sum_exp + query, most + log(total));
  }
}

void softmax_gradient(const Scores& scores, float* slopes, const float* shifts, float factor) {
  const Scores s = scores;
  for (int64_t query = 0; query < s.queries; query += kLanes) {
    const Seen seen = seen_by(s, query);
    const Floats total = load(s.log_sum_exp + query), shift = load(shifts + query);
    int64_t at = seen.begin * kQueryBlock + query;
    for (int64_t key = seen.begin; key < seen.end; ++key, at += kQueryBlock) {
      const Floats weight = exp(score_of(s, seen, key, at) - total);
      store(s.values + at, dropped(s, at, weight));
      store(slopes + at, weight * factor * (dropped(s, at, load(slopes + at)) - shift));
    }
    clear_unseen(s.values + query, seen, s.keys);
    clear_unseen(slopes + query, seen, s.keys);
  }
}

// A square of products is transposed, so that one addition of vectors serves kLanes keys.
void dots(float* to, const float* query, const float* keys, int64_t stride, int64_t count,
          int64_t depth, float scale) {
  for (int64_t first = 0; first < count; first += kLanes) {
    const int64_t n = lesser(kLanes, count - first);
    Floats sums[kLanes];
    WEFT_UNROLL for (int64_t i = 0; i < kLanes; ++i) {
      const float* key = keys + (first + lesser(i, n - 1)) * stride;
      sums[i] = Floats{};
      for (int64_t d = 0; d < depth; d += kLanes) {
        sums[i] = fma(load(query + d), load(key + d), sums[i]);
      }
    }
    transpose_square(sums);
    WEFT_UNROLL for (int64_t i = 1; i < kLanes; ++i) sums[0] += sums[i];
    store(to + first, sums[0] * scale, n);
  }
}

}  // namespace

void add_attention(Loops& loops) {
  loops.softmax = softmax;
  loops.softmax_gradient = softmax_gradient;
  loops.dots = dots;
}

}  // namespace weft::kernels::cpu::WEFT_ISA
