// Filling, copying, adding and transposing rectangles of floats.
#include "kernels/cpu/simd/vector.h"

namespace weft::kernels::cpu::WEFT_ISA {
namespace {

void fill(float* to, float value, int64_t n) {
  each_vector(n, [&](int64_t i, int64_t count) { put(to + i, splat(value), count); });
}

template <bool adds>
void move(float* to, int64_t to_stride, const float* from, int64_t from_stride, int64_t rows,
          int64_t cols) {
  for (int64_t row = 0; row < rows; ++row, to += to_stride, from += from_stride) {
    each_vector(cols, [&](int64_t i, int64_t count) {
      put(to + i, adds ? get(to + i, count) + get(from + i, count) : get(from + i, count), count);
    });
  }
}

WEFT_INLINE void transpose_part(float* to, int64_t to_stride, const float* from,
                                int64_t from_stride, int64_t rows, int64_t cols) {
  Floats square[kLanes];
  WEFT_UNROLL for (int i = 0; i < kLanes; ++i, from += from_stride) {
    square[i] = i < rows ? get(from, cols) : Floats{};
  }
  transpose_square(square);
  WEFT_UNROLL for (int i = 0; i < kLanes; ++i, to += to_stride) {
    if (i < cols) put(to, square[i], rows);
  }
}

void transpose(float* to, int64_t to_stride, const float* from, int64_t from_stride, int64_t rows,
               int64_t cols) {
  for (int64_t row = 0; row < rows; row += kLanes) {
    for (int64_t col = 0; col < cols; col += kLanes) {
      float* target = to + col * to_stride + row;
      const float* source = from + row * from_stride + col;
      if (row + kLanes <= rows && col + kLanes <= cols) {
        transpose_part(target, to_stride, source, from_stride, kLanes, kLanes);
      } else {
        transpose_part(target, to_stride, source, from_stride, lesser(rows - row, kLanes),
                       lesser(cols - col, kLanes));
      }
    }
  }
}

void addresses(const float** to, const float* base, const int64_t* offsets, int64_t n) {
  using Longs [[gnu::vector_size(sizeof(Floats)), gnu::aligned(8), gnu::may_alias]] = int64_t;
  static_assert(alignof(Longs) == 8);
  int64_t i = 0;
  for (; i + kLanes / 2 <= n; i += kLanes / 2) {
    *reinterpret_cast<Longs*>(to + i) =
        reinterpret_cast<int64_t>(base) + (*reinterpret_cast<const Longs*>(offsets + i) << 2);
  }
  for (; i < n; ++i) to[i] = base + offsets[i];
}

}  // namespace

void add_moves(Loops& loops) {
  loops.fill = fill;
  loops.addresses = addresses;
  loops.copy = move<false>;
  loops.accumulate = move<true>;
  loops.transpose = transpose;
}

}  // namespace weft::kernels::cpu::WEFT_ISA
