// The operands of a Gemm call, and each worker's rectangle of its output.
#pragma once

#include "kernels/cpu/product.h"

namespace weft::kernels::cpu {

struct Matrix {
  float* data = nullptr;
  int64_t batch_stride = 0, row_stride = 0, col_stride = 0;

  Matrix(const Site& site, const View& view)
      : data(site.data(view)),
        batch_stride(view.strides[0]),
        row_stride(view.strides[1]),
        col_stride(view.extents[2] == 1 ? 1 : view.strides[2]) {}
  float* at(int64_t batch, int64_t row, int64_t col) const {
    return data + batch * batch_stride + row * row_stride + col * col_stride;
  }
  bool transposed() const { return col_stride != 1; }
  // A run is a row in memory.
  int64_t run_stride() const { return transposed() ? col_stride : row_stride; }
  Lines lines(int64_t rows, int64_t cols) const {
    return transposed() ? Lines(cols, rows, col_stride) : Lines(rows, cols, row_stride);
  }
};

struct Rectangle {
  Range batches, rows, cols;
  bool empty() const { return batches.size() == 0 || rows.size() == 0 || cols.size() == 0; }
};

// How the output is shared out: a worker takes one part of each.
struct Grid {
  int64_t batches = 1, rows = 1, cols = 1;
};

struct Matrices {
  Matrices(const Gemm& gemm, const Call& call, const Site& site);

  int workers() const { return static_cast<int>(grid.batches * grid.rows * grid.cols); }
  Rectangle part_of(const Worker& worker) const;
  // Points a tile at the output, and gives it the part of the epilogue that goes with `steps` of k.
  void aim(Tile& tile, int64_t batch, int64_t row, Range cols, Range steps) const {
    const bool first = steps.begin == 0;
    tile.c = c.at(batch, row, cols.begin);
    tile.c_stride = c.row_stride;
    tile.depth = steps.size();
    tile.columns = cols.size();
    tile.bias = bias != nullptr && first ? bias + cols.begin : nullptr;
    tile.addend = !first ? tile.c : addend != nullptr ? addend + (tile.c - c.data) : nullptr;
    tile.relu = relu && steps.end == k;
  }

  Matrix a, b, c;
  const float *bias, *addend;  // Or null.
  bool relu;
  Extents output;
  int64_t k;
  int64_t panel;  // The columns of the fastest dense tile.
  Grid grid;
};

}  // namespace weft::kernels::cpu
