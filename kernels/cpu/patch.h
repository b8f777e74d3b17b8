// Moves a rectangle of any type and strides to and from dense floats.
#pragma once

#include <cstddef>

#include "kernels/cpu/loops.h"

namespace weft::kernels::cpu {

struct Patch {
  std::byte* data;
  DType type;
  int64_t rows, cols;
  int64_t row_stride, col_stride;
};

void load(const Loops& loops, const Patch& from, float* to);
// Rounds to the nearest bf16, and towards zero to i32.
void store(const Loops& loops, const float* from, const Patch& to);

}  // namespace weft::kernels::cpu
