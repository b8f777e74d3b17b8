#include "kernels/cpu/portable_gemm.h"

// A step must not allocate, so Eigen gets blocks that it can pack on the stack.
#define EIGEN_STACK_ALLOCATION_LIMIT (1 << 19)
#include <Eigen/Core>
#include <array>

namespace weft::kernels::cpu {
namespace {

constexpr int64_t kBlock = 256;
static_assert(kBlock * kBlock * sizeof(float) < EIGEN_STACK_ALLOCATION_LIMIT);

template <int kOrder>
using Strided = Eigen::Map<Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, kOrder>, 0,
                           Eigen::OuterStride<>>;

template <int kOrder>
Strided<kOrder> block_of(const Matrix& matrix, int64_t batch, Range rows, Range cols) {
  return {matrix.at(batch, rows.begin, cols.begin), rows.size(), cols.size(),
          Eigen::OuterStride<>(matrix.run_stride())};
}

// Sets a block of the output to its bias and addend. The addend may be the output itself.
void begin_block(const Matrices& m, int64_t batch, Range rows, Range cols) {
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    float* c = m.c.at(batch, row, 0);
    const float* addend = m.addend != nullptr ? m.addend + (c - m.c.data) : nullptr;
    for (int64_t col = cols.begin; col < cols.end; ++col)
      c[col] = (m.bias != nullptr ? m.bias[col] : 0) + (addend != nullptr ? addend[col] : 0);
  }
}

template <int kOrderOfA, int kOrderOfB>
void compute_block(const Matrices& m, int64_t batch, Range rows, Range cols) {
  begin_block(m, batch, rows, cols);
  auto c = block_of<Eigen::RowMajor>(m.c, batch, rows, cols);
  for (int64_t step = 0; step < m.k; step += kBlock) {
    const Range steps = piece(step, kBlock, m.k);
    c.noalias() +=
        block_of<kOrderOfA>(m.a, batch, rows, steps) * block_of<kOrderOfB>(m.b, batch, steps, cols);
  }
  if (m.relu) c = c.unaryExpr([](float x) { return x < 0 ? 0 : x; });  // A NaN stays.
}

}  // namespace

Task portable_gemm(const Matrices& matrices) {
  using Eigen::ColMajor, Eigen::RowMajor;
  constexpr std::array kByOrders = {
      compute_block<RowMajor, RowMajor>, compute_block<RowMajor, ColMajor>,
      compute_block<ColMajor, RowMajor>, compute_block<ColMajor, ColMajor>};
  const auto compute = kByOrders[2 * matrices.a.transposed() + matrices.b.transposed()];
  return {matrices.workers(), 0, [m = matrices, compute](const Worker& worker) {
            const auto [batches, rows, cols] = m.part_of(worker);
            for (int64_t batch = batches.begin; batch < batches.end; ++batch) {
              for (int64_t row = rows.begin; row < rows.end; row += kBlock) {
                for (int64_t col = cols.begin; col < cols.end; col += kBlock)
                  compute(m, batch, piece(row, kBlock, rows.end), piece(col, kBlock, cols.end));
              }
            }
          }};
}

}  // namespace weft::kernels::cpu
