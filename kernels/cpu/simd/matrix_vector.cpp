// The two loops of a product of one row with a matrix, which are bound by the speed of memory.
// Each reads several distant rows at once, since a core needs that to keep memory busy.
#include "kernels/cpu/simd/vector.h"

namespace weft::kernels::cpu::WEFT_ISA {
namespace {

constexpr int kStreams = 8;
constexpr int kBytesAhead = 1024;

WEFT_INLINE Floats widened(const float* from, int64_t n) { return get(from, n); }

// A bf16 is the upper half of a float.
WEFT_INLINE Floats widened(const uint16_t* from, int64_t n) {
  using Halves [[gnu::vector_size(2 * kLanes), gnu::aligned(2), gnu::may_alias]] = uint16_t;
  Words words{};
  if (n == kLanes) {
    words = __builtin_convertvector(*reinterpret_cast<const Halves*>(from), Words);
  } else {
    for (int64_t i = 0; i < n; ++i) words[i] = from[i];
  }
  return reinterpret_cast<Floats>(words << 16);
}

template <class Element>
WEFT_INLINE Floats stream(const Element* from, int64_t n) {
  __builtin_prefetch(reinterpret_cast<const char*>(from) + kBytesAhead, 0, 2);
  return widened(from, n);
}

// Both work on the rows first + i * apart, for i below kRows.
template <class Element, int kRows>
WEFT_INLINE void add_some_rows(const MatrixVector& p, int64_t first, int64_t apart) {
  const Element* rows[kRows];
  Floats factors[kRows];
  WEFT_UNROLL for (int i = 0; i < kRows; ++i) {
    rows[i] = static_cast<const Element*>(p.matrix) + (first + i * apart) * p.stride;
    factors[i] = splat(p.x[first + i * apart]);
  }
  float* y = p.y;
  each_vector(
      p.width, [&](int64_t at, int64_t n) __attribute__((always_inline)) {
        Floats sum = get(y + at, n);
        WEFT_UNROLL for (int i = 0; i < kRows; ++i) sum =
            fma(factors[i], stream(rows[i] + at, n), sum);
        put(y + at, sum, n);
      });
}

template <class Element, int kRows>
WEFT_INLINE void dot_some_rows(const MatrixVector& p, int64_t first, int64_t apart) {
  const Element* rows[kRows];
  Floats sums[kRows] = {};
  WEFT_UNROLL for (int i = 0; i < kRows; ++i) {
    rows[i] = static_cast<const Element*>(p.matrix) + (first + i * apart) * p.stride;
  }
  each_vector(
      p.width, [&](int64_t at, int64_t n) __attribute__((always_inline)) {
        const Floats x = get(p.x + at, n);
        WEFT_UNROLL for (int i = 0; i < kRows; ++i) sums[i] =
            fma(x, stream(rows[i] + at, n), sums[i]);
      });
  WEFT_UNROLL for (int i = 0; i < kRows; ++i) p.y[first + i * apart] += sum_of(sums[i]);
}

template <class Element>
void add_rows(const MatrixVector& p) {
  const int64_t apart = p.rows / kStreams;
  for (int64_t row = 0; row < apart; ++row) add_some_rows<Element, kStreams>(p, row, apart);
  for (int64_t row = apart * kStreams; row < p.rows; ++row) add_some_rows<Element, 1>(p, row, 0);
}

template <class Element>
void dot_rows(const MatrixVector& p) {
  const int64_t apart = p.rows / kStreams;
  for (int64_t row = 0; row < apart; ++row) dot_some_rows<Element, kStreams>(p, row, apart);
  for (int64_t row = apart * kStreams; row < p.rows; ++row) dot_some_rows<Element, 1>(p, row, 0);
}

}  // namespace

void add_matrix_vector(Loops& loops) {
  loops.add_rows[0] = add_rows<float>;
  loops.add_rows[1] = add_rows<uint16_t>;
  loops.dot_rows[0] = dot_rows<float>;
  loops.dot_rows[1] = dot_rows<uint16_t>;
}

}  // namespace weft::kernels::cpu::WEFT_ISA
