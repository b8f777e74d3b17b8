// A matrix product that skips the zeros of its first operand, such as a ReLU or the gradient of
// max-pooling leaves. GEMM and convolution's gradients are built on it.
#pragma once

#include <span>

#include "kernels/cpu/product.h"

namespace weft::kernels::cpu {

// Runs `sparse` where `operand` has enough zeros, and else `dense`, either on `dense`'s workers. It
// samples fixed places, so all workers agree, and so do runs with the same numbers.
Task skipping_zeros(const Site& site, const View& operand, const Task& sparse, const Task& dense);

// Multiplies one block of a by panels of b, in a worker's space. The block is packed once, in slabs
// of a few steps of k. Each slab meets its rows of a panel, which stay in the first-level cache.
class SparseProduct {
 public:
  // The greatest block. Its depth is a whole number of slabs on every instruction set.
  static constexpr int64_t kRows = 256, kDepth = 1152;

  // The floats needed for blocks of a matrix of this size.
  static int64_t space(const Loops& loops, int64_t rows, int64_t depth);
  static int64_t widest_panel(const Loops& loops) { return loops.sparse_vectors * loops.lanes; }
  // Columns are cut into so many panels, of about equal width.
  static int64_t panels(const Loops& loops, Range columns) {
    return divide_up(columns.size(), widest_panel(loops));
  }
  static Range panel(const Loops& loops, Range columns, int64_t index);

  // Packs the block a[rows, depth], one of whose strides is 1.
  SparseProduct(const Loops& loops, float* space, const float* a, int64_t row_stride,
                int64_t col_stride, int64_t rows, int64_t depth);

  // The most steps that `multiply` asks for at once.
  int64_t slab() const { return slab_; }

  // pack(steps, to, stride) writes those rows of the panel to `to`, and returns the cache lines
  // that its next call will read, if it knows them.
  using Fetches = std::span<const float* const>;
  template <class PackPanel>
  void multiply(const SparseOutput& output, const PackPanel& pack) const {
    const int64_t width = round_up(output.columns, loops_.lanes);
    // multiply_slab looks for NaNs in the whole panel, and must not find old ones in its padding.
    if (width != output.columns) loops_.fill(b_, 0, slab_ * width);
    for (int64_t step = 0; step < depth_; step += slab_) {
      const Range steps = piece(step, slab_, depth_);
      multiply_slab(output, steps, width, pack(steps, b_, width));
    }
  }

 private:
  void multiply_slab(const SparseOutput& output, Range steps, int64_t width, Fetches fetches) const;

  const Loops& loops_;
  int64_t rows_, depth_, slab_;
  float *b_, *sums_, *a_;
  uint64_t *everything_, *nonzero_;
};

}  // namespace weft::kernels::cpu
