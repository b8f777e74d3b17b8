// The register tile that does the arithmetic of GEMM, convolution and attention.
#include "kernels/cpu/simd/vector.h"

namespace weft::kernels::cpu::WEFT_ISA {
namespace {

// The sums fill three quarters of the vector registers; a row of b and one number of a, the rest.
constexpr int kSums = kLanes == 16 ? 24 : 12;
constexpr int kVectors = kLanes == 16 ? 4 : 3;

constexpr int rows_for(int vectors) {
  return kSums / vectors < kMaxTileRows ? kSums / vectors : kMaxTileRows;
}

// Left to itself, the compiler reorders these and then copies or spills registers.
WEFT_INLINE void add_product(Floats& sum, Floats a, Floats b) {
#if WEFT_LANES > 4
  asm volatile("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
#elif defined(__x86_64__)
  sum += a * b;
  asm volatile("" : "+x"(sum));
#else
  sum = fma(a, b, sum);
#endif
}

template <int kRows, int kWidth>
WEFT_INLINE void step(Floats (&sums)[kRows][kWidth], const float* const (&a)[kRows], int64_t at,
                      const float* b) {
  Floats row[kWidth];
  WEFT_UNROLL for (int v = 0; v < kWidth; ++v) {
    row[v] = load(b + v * kLanes);
    // Panels this wide may not fit the first-level cache.
    if (kWidth >= 3 && kLanes == 16) __builtin_prefetch(b + v * kLanes + 256);
  }
  WEFT_UNROLL for (int i = 0; i < kRows; ++i) {
    const Floats factor = splat(a[i][at]);
    WEFT_UNROLL for (int v = 0; v < kWidth; ++v) add_product(sums[i][v], factor, row[v]);
  }
}

template <int kRows, int kWidth>
void tile(const Tile& t) {
  const int64_t last = t.columns - (kWidth - 1) * kLanes;
  const auto read = [&](const float* from, int v) {
    return v + 1 < kWidth ? load(from + v * kLanes) : load(from + v * kLanes, last);
  };
  Floats sums[kRows][kWidth];
  const float* a[kRows];
  WEFT_UNROLL for (int v = 0; v < kWidth; ++v) {
    const Floats start = t.bias != nullptr ? read(t.bias, v) : Floats{};
    WEFT_UNROLL for (int i = 0; i < kRows; ++i) sums[i][v] = start;
  }
  WEFT_UNROLL for (int i = 0; i < kRows; ++i) {
    a[i] = t.a + t.a_rows[i];
    asm("" : "+r"(a[i]));  // Or the compiler adds the two parts up again in each step.
  }

  const float* b = t.b;
  const int64_t b_stride = t.b_stride;
  const int64_t* steps = t.a_steps;
  const auto two_steps = [&]() __attribute__((always_inline)) {
    static_assert(kStepsPerFetch == 2);
    step(sums, a, steps[0], b);
    step(sums, a, steps[1], b += b_stride);
    b += b_stride;
    steps += 2;
  };
  for (const float *const *fetch = t.fetch, *const *end = fetch + t.fetches; fetch != end;
       ++fetch) {
    __builtin_prefetch(*fetch, 0, 2);
    two_steps();
  }
  const int64_t* paired = t.a_steps + (t.depth & ~1);
  while (steps != paired) two_steps();
  if (t.depth % 2 != 0) step(sums, a, *steps, b);

  const int64_t c_stride = t.c_stride;
  if (const float* addend = t.addend) {
    WEFT_UNROLL for (int i = 0; i < kRows; ++i, addend += c_stride) {
      WEFT_UNROLL for (int v = 0; v < kWidth; ++v) sums[i][v] += read(addend, v);
    }
  }
  if (t.relu) {
    WEFT_UNROLL for (int i = 0; i < kRows; ++i) {
      WEFT_UNROLL for (int v = 0; v < kWidth; ++v) sums[i][v] = at_least(sums[i][v], Floats{});
    }
  }
  float* c = t.c;
  WEFT_UNROLL for (int i = 0; i < kRows; ++i, c += c_stride) {
    WEFT_UNROLL for (int v = 0; v + 1 < kWidth; ++v) store(c + v * kLanes, sums[i][v]);
    store(c + (kWidth - 1) * kLanes, sums[i][kWidth - 1], last);
  }
}

template <int kRows, int kWidth>
void add_from(Loops& loops) {
  loops.tile[kWidth - 1][kRows - 1] = tile<kRows, kWidth>;
  loops.tile_rows[kWidth - 1] = kRows;
  if constexpr (kRows < rows_for(kWidth)) {
    add_from<kRows + 1, kWidth>(loops);
  } else if constexpr (kWidth < kVectors) {
    add_from<1, kWidth + 1>(loops);
  }
}

}  // namespace

void add_tiles(Loops& loops) {
  add_from<1, 1>(loops);
  loops.tile_vectors = kVectors;
  loops.best_vectors = kLanes == 16 ? 4 : 2;
}

}  // namespace weft::kernels::cpu::WEFT_ISA
