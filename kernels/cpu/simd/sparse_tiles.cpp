// The tile for a matrix with many zeros. It takes one row of a at a time, so it loads a vector of b
// for every product, and keeps up with the dense tile only while b is in the first-level cache.
#include "kernels/cpu/simd/vector.h"

namespace weft::kernels::cpu::WEFT_ISA {
namespace {

constexpr int kVectors = kLanes == 16 ? 6 : 12;  // 24 kB of b at most.

void find_nonzero(uint64_t* to, const float* from, int64_t rows, int64_t depth) {
  const uint64_t used = ~uint64_t{0} >> (kSparseDepth - depth);
  for (int64_t row = 0; row < rows; ++row, from += kSparseDepth) {
    uint64_t bits = 0;
    WEFT_UNROLL for (int i = 0; i < kSparseDepth; i += 4) {
      const __m128 set = _mm_cmpneq_ps(_mm_loadu_ps(from + i), __m128{});
      bits |= static_cast<uint64_t>(_mm_movemask_ps(set)) << i;
    }
    to[row] = bits & used;
  }
}

template <int kWidth>
void sparse_tile(const Tile& whole, const uint64_t* nonzero, int64_t rows) {
  constexpr int64_t kRowsAhead = 4;
  Tile t = whole;  // A store to c might change `whole`, for all that the compiler knows.
  const int64_t last = t.columns - (kWidth - 1) * kLanes;
  const auto read = [&](const float* from, int v) {
    return v + 1 < kWidth ? load(from + v * kLanes) : load(from + v * kLanes, last);
  };
  const int64_t fetches_per_row = (t.fetches + rows - 1) / rows;
  for (int64_t row = 0; row < rows; ++row, t.a += kSparseDepth) {
    const int64_t at = row * t.c_stride;
    WEFT_UNROLL for (int i = 0; i < kWidth * kLanes + kLine - 1; i += kLine) {
      __builtin_prefetch(t.c + at + kRowsAhead * t.c_stride + i);
    }
    WEFT_UNROLL for (int i = 0; i < kSparseDepth; i += kLine) {
      __builtin_prefetch(t.a + kRowsAhead * kSparseDepth + i);
    }
    for (int64_t n = lesser(fetches_per_row, t.fetches); n > 0; --n, --t.fetches) {
      __builtin_prefetch(*t.fetch++, 0, 2);
    }

    Floats sums[kWidth];
    WEFT_UNROLL for (int v = 0; v < kWidth; ++v) {
      sums[v] = t.bias != nullptr ? read(t.bias, v) : Floats{};
    }
    for (uint64_t left = nonzero[row]; left != 0; left &= left - 1) {
      const int64_t k = __builtin_ctzll(left);
      const Floats factor = splat(t.a[k]);
      const float* b = t.b + k * kWidth * kLanes;
      asm("" : "+r"(b));  // Or each load has two registers in its address.
      WEFT_UNROLL for (int v = 0; v < kWidth; ++v) {
        sums[v] = fma(factor, load(b + v * kLanes), sums[v]);
      }
    }
    if (t.addend != nullptr) {
      WEFT_UNROLL for (int v = 0; v < kWidth; ++v) sums[v] += read(t.addend + at, v);
    }
    if (t.relu) {
      WEFT_UNROLL for (int v = 0; v < kWidth; ++v) sums[v] = at_least(sums[v], Floats{});
    }
    WEFT_UNROLL for (int v = 0; v + 1 < kWidth; ++v) store(t.c + at + v * kLanes, sums[v]);
    store(t.c + at + (kWidth - 1) * kLanes, sums[kWidth - 1], last);
  }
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
  // The dense tile is as fast at about 52% with AVX-512, and 37% with AVX2.
  loops.least_zeros = kLanes == 16 ? 0.6 : 0.4;
}

}  // namespace weft::kernels::cpu::WEFT_ISA
