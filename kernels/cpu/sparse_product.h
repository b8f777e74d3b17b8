// A matrix product that skips the zeros of its first operand, such as a ReLU or the gradient of
// max-pooling leaves. GEMM and convolution's gradients are built on it.
#pragma once

#include <span>

#include "kernels/cpu/product.h"

namespace weft::kernels::cpu {

// Runs `sparse` where `operand` has enough zeros, and else `dense`; both have the same workers. It
// samples fixed places, so all workers agree, and so do runs with the same numbers.
Task skipping_zeros(const Site& site, const View& operand, const Task& sparse, const Task& dense);

// Multiplies one block of a by panels of b, in a worker's space. The block is packed once, in slabs
// of a few steps of k. Each slab meets its rows of a panel, which stay in the first-level cache.
class SparseProduct {
 public:
  // The greatest block.
  static constexpr int64_t kRows = 256, kDepth = 1056;

  // The floats needed for blocks of a matrix of this size.
  static int64_t space(const Loops& loops, int64_t rows, int64_t depth);
  static int64_t widest_panel(const Loops& loops) { return loops.sparse_vectors * loops.lanes; }
  // Cuts `columns` into panels of about equal width.
  static std::vector<Range> panels(const Loops& loops, Range columns);

  // Packs the block a[rows, depth], one of whose strides is 1.
  SparseProduct(const Loops& loops, float* space, const float* a, int64_t row_stride,
                int64_t col_stride, int64_t rows, int64_t depth);

  // The most steps that `multiply` asks for at once.
  int64_t slab() const { return slab_; }

  // Writes the rows `steps` of a panel to `to`, and returns the lines to fetch for the next call.
  using Fetches = std::span<const float* const>;
  using PackPanel = std::function<Fetches(Range steps, float* to, int64_t stride)>;
  void multiply(const SparseOutput& output, const PackPanel& pack) const;

 private:
  const Loops& loops_;
  int64_t rows_, depth_, slab_;
  float *b_, *sums_, *a_;
  uint64_t *everything_, *nonzero_;
};

}  // namespace weft::kernels::cpu
