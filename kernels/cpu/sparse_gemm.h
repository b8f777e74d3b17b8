// Gemm for an `a` with many zeros, as after a ReLU. It skips them, and is otherwise exact.
#pragma once

#include "kernels/cpu/matrices.h"

namespace weft::kernels::cpu {

class SparseMultiplier {
 public:
  SparseMultiplier(const Loops& loops, Matrices matrices);

  int64_t space() const;
  // Judges by fixed places of a, so all workers agree, and so do runs with the same numbers.
  bool pays() const;
  void operator()(const Worker& worker) const;

 private:
  void multiply_block(int64_t batch, Range rows, Range cols, float* space) const;
  void pack(float* to, int64_t stride, const Matrix& from, int64_t batch, Range rows,
            Range cols) const;

  const Loops& loops_;
  Matrices m_;
  std::vector<int64_t> samples_, a_rows_, a_steps_;
  Lines b_lines_;
};

}  // namespace weft::kernels::cpu
