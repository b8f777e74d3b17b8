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

// Where the cache lines of a rectangle lie, from its corner.
class Lines {
 public:
  Lines() = default;
  Lines(int64_t rows, int64_t cols, int64_t stride)
      : per_row_(divide_up(cols, kLine) + (stride % kLine != 0 ? 1 : 0)) {
    for (int64_t i = 0; i < rows * per_row_; ++i) {
      offsets_.push_back(i / per_row_ * stride + i % per_row_ * kLine);
    }
  }

  int64_t size() const { return std::ssize(offsets_); }
  // Appends those of the first `rows` rows.
  void list(const Loops& loops, const float* corner, int64_t rows, const float**& end) const {
    loops.addresses(end, corner, offsets_.data(), rows * per_row_);
    end += rows * per_row_;
  }

 private:
  int64_t per_row_ = 0;
  std::vector<int64_t> offsets_;
};

// Does `whole`, which may have any number of rows and columns. Returns how many of its lines it had
// time to fetch.
int64_t multiply(const Loops& loops, const Tile& whole, int64_t rows);

}  // namespace weft::kernels::cpu
