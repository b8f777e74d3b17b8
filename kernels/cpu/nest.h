// A loop nest over views of equal extents, cut into blocks that fit the first-level cache.
#pragma once

#include <array>

#include "kernels/cpu/kernels.h"

namespace weft::kernels::cpu {

// The most elements in a block. A formula has a few of them alive at once.
constexpr int64_t kBlock = 512;

// A nest may add two dimensions of extent 1 to its views.
constexpr int kMaxNestRank = kMaxRank + 2;

// Blocks are rectangles of the dimensions `row_dim` and `col_dim`, numbered in row-major order.
class Nest {
 public:
  struct Block {
    std::array<int64_t, kMaxNestRank> index;  // Of its first element.
    int64_t rows, cols;
  };

  // The blocks are as wide as they can be, or squarer where a view is read down its columns.
  Nest(std::vector<View> views, int row_dim, int col_dim);

  const View& view(size_t i) const { return views_[i]; }
  int64_t row_stride(size_t i) const { return views_[i].strides[row_dim_]; }
  int64_t col_stride(size_t i) const { return views_[i].strides[col_dim_]; }
  // Whether each block of the view is a run of adjacent floats.
  bool is_plain(size_t i) const;

  // How many blocks the dimensions from `dim` on make.
  int64_t blocks(int dim = 0) const;
  Block block(int64_t number) const;
  // After the last block comes the first.
  void advance(Block& block) const;
  // In elements from the view's first.
  int64_t offset(size_t i, const Block& block) const {
    const Extents& strides = views_[i].strides;
    int64_t sum = 0;
    for (size_t d = 0; d < strides.size(); ++d) sum += block.index[d] * strides[d];
    return sum;
  }

 private:
  void measure(Block& block) const;

  std::vector<View> views_;
  int row_dim_, col_dim_;
  Extents extents_, steps_;
};

// These change all of `views` alike.
void insert_dimension(std::vector<View>& views, int at);
void move_dimension(std::vector<View>& views, int from, int to);
// Orders the dimensions [begin, end) by falling stride in views[leader].
void sort_dimensions(std::vector<View>& views, size_t leader, int begin, int end);
int collapse(std::vector<View>& views, int boundary);

}  // namespace weft::kernels::cpu
