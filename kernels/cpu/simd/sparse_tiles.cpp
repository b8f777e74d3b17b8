// The tile for a matrix with many zeros. It takes one row of a at a time, so it loads a vector of b
// for every product, and keeps up with the dense tile only while b is in the first-level cache.
#include "kernels/cpu/simd/vector.h"

namespace weft::kernels::cpu::WEFT_ISA {
namespace {

// Two FMA units with a latency of 4 need 8 independent sums. A panel of b takes 24 kB at most.
constexpr int kVectors = kLanes == 16 ? 8 : 12;
constexpr int64_t kSteps = kLanes == 16 ? 48 : 64;

// Bit i is set if from[i] is not zero.
WEFT_INLINE uint64_t nonzero_of_four(const float* from) {
#if WEFT_LANES > 4
  return _mm_movemask_ps(_mm_cmpneq_ps(_mm_loadu_ps(from), __m128{}));
#else
  const Ints set = (load(from) != 0) & Ints{1, 2, 4, 8};
  return (set[0] | set[1]) | (set[2] | set[3]);
#endif
}

void find_nonzero(uint64_t* to, const float* from, int64_t rows, int64_t depth) {
  const uint64_t used = ~uint64_t{0} >> (kSparseDepth - depth);
  for (int64_t row = 0; row < rows; ++row, from += kSparseDepth) {
    uint64_t bits = 0;
    WEFT_UNROLL for (int i = 0; i < kSparseDepth; i += 4) bits |= nonzero_of_four(from + i) << i;
    to[row] = bits & used;
  }
}

template <int kWidth>
WEFT_INLINE void finish_row(Floats (&sums)[kWidth], const SparseOutput& out, int64_t at) {
  const int64_t last = out.columns - (kWidth - 1) * kLanes;
  const auto add = [&](const float* from) __attribute__((always_inline)) {
    WEFT_UNROLL for (int v = 0; v + 1 < kWidth; ++v) sums[v] += load(from + v * kLanes);
    sums[kWidth - 1] += load(from + (kWidth - 1) * kLanes, last);
  };
  if (out.bias != nullptr) add(out.bias);
  if (out.addend != nullptr) add(out.addend + at);
  if (out.relu) {
    WEFT_UNROLL for (int v = 0; v < kWidth; ++v) sums[v] = at_least(sums[v], Floats{});
  }
  WEFT_UNROLL for (int v = 0; v + 1 < kWidth; ++v) store(out.c + at + v * kLanes, sums[v]);
  store(out.c + at + (kWidth - 1) * kLanes, sums[kWidth - 1], last);
}

// Takes copies: a store might change the originals, for all that the compiler knows.
template <int kWidth, bool kLast>
void multiply_rows(SparseTile t, const SparseOutput out) {
  constexpr int64_t kRowsAhead = 3, kFloats = kWidth * kLanes;
  const int64_t fetches_per_row = (t.fetches + t.rows - 1) / t.rows;
  for (int64_t row = 0; row < t.rows; ++row, t.a += kSparseDepth, t.sums += kFloats) {
    for (int64_t n = lesser(fetches_per_row, t.fetches); n > 0; --n, --t.fetches) {
      __builtin_prefetch(*t.fetch++, 0, 2);
    }
    if (kLast && row + kRowsAhead < t.rows) {
      const float* ahead = out.c + out.rows[row + kRowsAhead];
      WEFT_UNROLL for (int i = 0; i < kFloats; i += kLine) __builtin_prefetch(ahead + i);
    }

    Floats sums[kWidth];
    WEFT_UNROLL for (int v = 0; v < kWidth; ++v) {
      sums[v] = t.first ? Floats{} : load(t.sums + v * kLanes);
    }
    for (uint64_t left = t.nonzero[row]; left != 0; left &= left - 1) {
      const int64_t k = __builtin_ctzll(left);
      const Floats factor = splat(t.a[k]);
      const float* b = t.b + k * kFloats;
      asm("" : "+r"(b));  // Or each load has two registers in its address.
      WEFT_UNROLL for (int v = 0; v < kWidth; ++v) {
        sums[v] = fma(factor, load(b + v * kLanes), sums[v]);
      }
    }
    if constexpr (kLast) {
      finish_row(sums, out, out.rows[row]);
    } else {
      WEFT_UNROLL for (int v = 0; v < kWidth; ++v) store(t.sums + v * kLanes, sums[v]);
    }
  }
}

template <int kWidth>
void sparse_tile(const SparseTile& t) {
  t.output != nullptr ? multiply_rows<kWidth, true>(t, *t.output)
                      : multiply_rows<kWidth, false>(t, {});
}

template <int kWidth>
void add_from(Loops& loops) {
  loops.sparse_tile[kWidth - 1] = sparse_tile<kWidth>;
  if constexpr (kWidth < kVectors) add_from<kWidth + 1>(loops);
}

}  // namespace

void add_sparse_tiles(Loops& loops) {
  add_from<1>(loops);
  loops.find_nonzero = find_nonzero;
  loops.sparse_vectors = kVectors;
  loops.sparse_steps = kSteps;
  loops.least_zeros = 0.4;  // The dense tile is as fast at about 35%.
}

}  // namespace weft::kernels::cpu::WEFT_ISA
