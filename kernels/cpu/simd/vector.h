// The vector type of one instruction set, and the few operations that differ between sets.
//
// Everything in this folder lives in the namespace WEFT_ISA and calls no inline function or
// template from outside it; see loops.h. Products and sums are fused only where fma() says so.
#pragma once

#if WEFT_LANES > 4
// GCC 12 takes the intrinsics' deliberately undefined vectors for mistakes (its bug 105593).
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <immintrin.h>
#pragma GCC diagnostic pop
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#include "kernels/cpu/loops.h"

#define WEFT_INLINE [[gnu::always_inline]] inline
#define WEFT_UNROLL _Pragma("GCC unroll 16")

namespace weft::kernels::cpu::WEFT_ISA {

// 16 with AVX-512, 8 with AVX2, and 4 in the portable set, which becomes SSE2 or NEON.
constexpr int64_t kLanes = WEFT_LANES;

using Floats = float __attribute__((vector_size(4 * kLanes)));
using Ints = int32_t __attribute__((vector_size(4 * kLanes)));
using Words = uint32_t __attribute__((vector_size(4 * kLanes)));
// Clang lowers an alias's alignment only where the attribute follows the alias's name.
using Unaligned [[gnu::vector_size(4 * kLanes), gnu::aligned(4), gnu::may_alias]] = float;
static_assert(alignof(Unaligned) == 4);

constexpr float kInfinity = __builtin_inff();

WEFT_INLINE int64_t lesser(int64_t a, int64_t b) { return a < b ? a : b; }
WEFT_INLINE int64_t greater(int64_t a, int64_t b) { return a > b ? a : b; }
WEFT_INLINE Floats splat(float value) { return value - Floats{}; }
WEFT_INLINE Floats load(const float* from) { return *reinterpret_cast<const Unaligned*>(from); }
WEFT_INLINE void store(float* to, Floats value) { *reinterpret_cast<Unaligned*>(to) = value; }
WEFT_INLINE Ints bits_of(Floats value) { return reinterpret_cast<Ints>(value); }
WEFT_INLINE Floats from_bits(Ints bits) { return reinterpret_cast<Floats>(bits); }
WEFT_INLINE Floats to_floats(Ints value) { return __builtin_convertvector(value, Floats); }
WEFT_INLINE Floats abs(Floats x) { return from_bits(bits_of(x) & INT32_MAX); }

// 0, 1, 2, ...
WEFT_INLINE Ints lane_numbers() {
  Ints numbers{};
  WEFT_UNROLL for (int i = 0; i < kLanes; ++i) numbers[i] = i;
  return numbers;
}

// The overloads of load and store with `n` touch only the first n floats, from 1 to kLanes, and
// load zeros after them. at_least and at_most hand on a NaN in `x`.
#if WEFT_LANES == 16

WEFT_INLINE __mmask16 first_lanes(int64_t n) { return _bzhi_u32(0xFFFF, n); }
WEFT_INLINE Floats load(const float* from, int64_t n) {
  return _mm512_maskz_loadu_ps(first_lanes(n), from);
}
WEFT_INLINE void store(float* to, Floats value, int64_t n) {
  _mm512_mask_storeu_ps(to, first_lanes(n), value);
}
WEFT_INLINE Floats fma(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }
WEFT_INLINE Floats sqrt(Floats x) { return _mm512_sqrt_ps(x); }
WEFT_INLINE Floats at_least(Floats x, Floats bound) { return _mm512_max_ps(bound, x); }
WEFT_INLINE Floats at_most(Floats x, Floats bound) { return _mm512_min_ps(bound, x); }
WEFT_INLINE float sum_of(Floats x) { return _mm512_reduce_add_ps(x); }

WEFT_INLINE void transpose_square(Floats* rows) {
  const auto low = reinterpret_cast<__m512i>((lane_numbers() >> 1) + (lane_numbers() & 1) * 16);
  const __m512i high = _mm512_add_epi32(low, _mm512_set1_epi32(8));
  WEFT_UNROLL for (int round = 0; round < 4; ++round) {
    Floats zipped[16];
    WEFT_UNROLL for (int i = 0; i < 8; ++i) {
      zipped[2 * i] = _mm512_permutex2var_ps(rows[i], low, rows[i + 8]);
      zipped[2 * i + 1] = _mm512_permutex2var_ps(rows[i], high, rows[i + 8]);
    }
    WEFT_UNROLL for (int i = 0; i < 16; ++i) rows[i] = zipped[i];
  }
}

#elif WEFT_LANES == 8

WEFT_INLINE void store_quarter(float* to, __m128 value, int64_t n) {
  if (n == 4) return _mm_storeu_ps(to, value);
  if (n >= 2) _mm_storel_pi(reinterpret_cast<__m64*>(to), value);
  if (n % 2 != 0) to[n - 1] = n == 1 ? value[0] : value[2];
}

WEFT_INLINE Floats load(const float* from, int64_t n) {
  return _mm256_maskload_ps(from, reinterpret_cast<__m256i>(lane_numbers() < static_cast<int>(n)));
}
// A masked store takes AMD's processors longer than these branches do.
WEFT_INLINE void store(float* to, Floats value, int64_t n) {
  if (n == kLanes) return store(to, value);
  if (n <= 4) return store_quarter(to, _mm256_castps256_ps128(value), n);
  _mm_storeu_ps(to, _mm256_castps256_ps128(value));
  store_quarter(to + 4, _mm256_extractf128_ps(value, 1), n - 4);
}
WEFT_INLINE Floats fma(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }
WEFT_INLINE Floats sqrt(Floats x) { return _mm256_sqrt_ps(x); }
WEFT_INLINE Floats at_least(Floats x, Floats bound) { return _mm256_max_ps(bound, x); }
WEFT_INLINE Floats at_most(Floats x, Floats bound) { return _mm256_min_ps(bound, x); }
WEFT_INLINE float sum_of(Floats x) {
  const __m128 half = _mm256_castps256_ps128(x) + _mm256_extractf128_ps(x, 1);
  return (half[0] + half[2]) + (half[1] + half[3]);
}

WEFT_INLINE void transpose_square(Floats* rows) {
  Floats pairs[8], quads[8];
  WEFT_UNROLL for (int i = 0; i < 8; i += 2) {
    pairs[i] = _mm256_unpacklo_ps(rows[i], rows[i + 1]);
    pairs[i + 1] = _mm256_unpackhi_ps(rows[i], rows[i + 1]);
  }
  WEFT_UNROLL for (int i = 0; i < 4; ++i) {
    const int from = i / 2 * 4 + i % 2;
    quads[2 * i] = _mm256_shuffle_ps(pairs[from], pairs[from + 2], 0x44);
    quads[2 * i + 1] = _mm256_shuffle_ps(pairs[from], pairs[from + 2], 0xEE);
  }
  WEFT_UNROLL for (int i = 0; i < 4; ++i) {
    rows[i] = _mm256_permute2f128_ps(quads[i], quads[i + 4], 0x20);
    rows[i + 4] = _mm256_permute2f128_ps(quads[i], quads[i + 4], 0x31);
  }
}

#else

WEFT_INLINE Floats load(const float* from, int64_t n) {
  return n == 4 ? load(from) : Floats{from[0], n > 1 ? from[1] : 0, n > 2 ? from[2] : 0, 0};
}
WEFT_INLINE void store(float* to, Floats value, int64_t n) {
  if (n == 4) return store(to, value);
  to[0] = value[0];
  if (n > 1) to[1] = value[1];
  if (n > 2) to[2] = value[2];
}
WEFT_INLINE Floats fma(Floats a, Floats b, Floats c) {
#if defined(__aarch64__)
  return vfmaq_f32(c, a, b);
#else
  return a * b + c;
#endif
}
WEFT_INLINE Floats sqrt(Floats x) {
  WEFT_UNROLL for (int i = 0; i < 4; ++i) x[i] = __builtin_sqrtf(x[i]);
  return x;
}
WEFT_INLINE Floats at_least(Floats x, Floats bound) { return bound > x ? bound : x; }
WEFT_INLINE Floats at_most(Floats x, Floats bound) { return bound < x ? bound : x; }
WEFT_INLINE float sum_of(Floats x) { return (x[0] + x[2]) + (x[1] + x[3]); }
WEFT_INLINE void transpose_square(Floats* rows) {
  const Floats a = rows[0], b = rows[1], c = rows[2], d = rows[3];
  WEFT_UNROLL for (int i = 0; i < 4; ++i) rows[i] = Floats{a[i], b[i], c[i], d[i]};
}

#endif

// Calls visit(i, count) for each vector of n floats. The count is a constant for all but the last.
template <class Visit>
WEFT_INLINE void each_vector(int64_t n, Visit visit) {
  int64_t i = 0;
  for (; i + kLanes <= n; i += kLanes) visit(i, kLanes);
  if (i < n) visit(i, n - i);
}

// For each_vector's visitors: where `n` is the constant, these cost no mask.
WEFT_INLINE Floats get(const float* from, int64_t n) {
  return __builtin_constant_p(n) && n == kLanes ? load(from) : load(from, n);
}
WEFT_INLINE void put(float* to, Floats value, int64_t n) {
  __builtin_constant_p(n) && n == kLanes ? store(to, value) : store(to, value, n);
}

// `value` in the first n lanes, and `rest` after them.
WEFT_INLINE Floats first_or(Floats value, int64_t n, float rest) {
  return n == kLanes ? value : lane_numbers() < static_cast<int>(n) ? value : splat(rest);
}

// Each file of this folder fills its part of the table.
void add_elementwise(Loops& loops);
void add_moves(Loops& loops);
void add_tiles(Loops& loops);
void add_matrix_vector(Loops& loops);
void add_sparse_tiles(Loops& loops);
void add_layers(Loops& loops);
void add_transforms(Loops& loops);
void add_attention(Loops& loops);

}  // namespace weft::kernels::cpu::WEFT_ISA
