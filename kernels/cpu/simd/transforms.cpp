// The transforms of winograd.h. Each applies one small matrix down the columns of a square, and
// then along its rows.
#include "kernels/cpu/simd/vector.h"

namespace weft::kernels::cpu::WEFT_ISA {
namespace {

constexpr int kSides[5][2] = {{4, 4}, {3, 4}, {2, 4}, {4, 2}, {4, 3}};  // From and to.

template <Transform kKind>
WEFT_INLINE void transform_line(const Floats (&x)[4], Floats (&y)[4]) {
  if constexpr (kKind == Transform::patch) {
    y[0] = x[0] - x[2], y[1] = x[1] + x[2], y[2] = x[2] - x[1], y[3] = x[1] - x[3];
  } else if constexpr (kKind == Transform::filter) {
    const Floats ends = x[0] + x[2];
    y[0] = x[0], y[1] = 0.5F * (ends + x[1]), y[2] = 0.5F * (ends - x[1]), y[3] = x[2];
  } else if constexpr (kKind == Transform::slopes) {
    y[0] = x[0], y[1] = x[0] + x[1], y[2] = x[0] - x[1], y[3] = -x[1];
  } else if constexpr (kKind == Transform::pixels) {
    y[0] = x[0] + x[1] + x[2], y[1] = x[1] - x[2] - x[3];
  } else {
    const Floats middle = 0.5F * (x[1] + x[2]);
    y[0] = x[0] + middle, y[1] = 0.5F * (x[1] - x[2]), y[2] = middle + x[3];
  }
}

template <Transform kKind>
void transform(const Squares& squares, int64_t n) {
  constexpr int kFrom = kSides[static_cast<int>(kKind)][0],
                kTo = kSides[static_cast<int>(kKind)][1];
  each_vector(
      n, [&](int64_t i, int64_t count) __attribute__((always_inline)) {
        Floats columns[4][4];
        WEFT_UNROLL for (int col = 0; col < kFrom; ++col) {
          Floats line[4] = {};
          WEFT_UNROLL for (int row = 0; row < kFrom; ++row) line[row] =
              get(squares.from[row * kFrom + col] + i, count);
          transform_line<kKind>(line, columns[col]);
        }
        WEFT_UNROLL for (int row = 0; row < kTo; ++row) {
          Floats line[4] = {}, result[4];
          WEFT_UNROLL for (int col = 0; col < kFrom; ++col) line[col] = columns[col][row];
          transform_line<kKind>(line, result);
          WEFT_UNROLL for (int col = 0; col < kTo; ++col) {
            if constexpr (kTo < 4) result[col] += get(squares.addends[row * kTo + col] + i, count);
            put(squares.to[row * kTo + col] + i, result[col], count);
          }
        }
      });
}

template <Transform... kKinds>
void add_kinds(Loops& loops) {
  ((loops.transform[static_cast<int>(kKinds)] = transform<kKinds>), ...);
}

}  // namespace

void add_transforms(Loops& loops) {
  using enum Transform;
  add_kinds<patch, filter, slopes, pixels, weights>(loops);
}

}  // namespace weft::kernels::cpu::WEFT_ISA
