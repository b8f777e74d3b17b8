#include "tests/emulator/multiply.h"

#include <Eigen/Core>
#include <bit>

#include "tests/emulator/threads.h"

namespace weft::emulator {
namespace {

// Columns `first` to `first + cols` of a matrix, as cuBLAS's arithmetic sees them.
Eigen::MatrixXf load(const Matrix& matrix, int64_t rows, int64_t first, int64_t cols, bool tf32) {
  const uint32_t kept_bits = tf32 ? 0xffffe000U : 0xffffffffU;
  Eigen::MatrixXf values(rows, cols);
  float* to = values.data();
  for (int64_t j = first; j < first + cols; ++j) {
    for (int64_t i = 0; i < rows; ++i)
      *to++ = std::bit_cast<float>(std::bit_cast<uint32_t>(matrix.get(i, j)) & kept_bits);
  }
  return values;
}

}  // namespace

void Matrix::set(int64_t i, int64_t j, float x) const {
  const int64_t at = i * row_step + j * col_step;
  if (bf16) {
    static_cast<uint16_t*>(data)[at] = static_cast<uint16_t>(round_to_bf16(x));
  } else {
    static_cast<float*>(data)[at] = x;
  }
}

void multiply(const Matrix& a, const Matrix& b, int64_t m, int64_t n, int64_t k, bool tf32,
              const std::function<void(int64_t, const float*)>& take) {
  constexpr int64_t kBandCols = 256;
  const Eigen::MatrixXf left = load(a, m, 0, k, tf32);
  Eigen::MatrixXf sums;
  for (int64_t first = 0; first < n; first += kBandCols) {
    sums.noalias() = left * load(b, k, first, std::min(kBandCols, n - first), tf32);
    for (int64_t j = 0; j < sums.cols(); ++j) take(first + j, sums.col(j).data());
  }
}

}  // namespace weft::emulator
