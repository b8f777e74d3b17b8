// A matrix product whose operands are already in cache, cut into register tiles.
#pragma once

#include "kernels/cpu/kernels.h"

namespace weft::kernels::cpu {

// 0, stride, 2 stride, ...: a table for a Tile.
inline std::vector<int64_t> multiples(int64_t stride, int64_t count) {
  std::vector<int64_t> table(count);
  for (int64_t i = 0; i < count; ++i) table[i] = i * stride;
  return table;
}

// Does `whole`, which may have any number of rows and columns.
void multiply(const Loops& loops, const Tile& whole, int64_t rows);

}  // namespace weft::kernels::cpu
