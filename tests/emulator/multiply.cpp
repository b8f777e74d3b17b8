#include "tests/emulator/multiply.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <vector>

#include "tests/emulator/threads.h"

namespace weft::emulator {
namespace {

constexpr int64_t kRows = 16, kCols = 6;
constexpr int64_t kBandCols = 8 * kCols;
// Sums of this many terms are formed first, which keeps the error of a long contraction small.
constexpr int64_t kRun = 256;

using Vector = float __attribute__((vector_size(32)));

// Adds a[k][kRows] times the kCols columns of b, each k long, to those of `sums`.
#if defined(__x86_64__) && defined(__GNUC__) && !defined(__clang__) && !defined(__SANITIZE_THREAD__)
__attribute__((target_clones("arch=x86-64-v3", "default")))
#endif
void add_tile(const float* a, const float* b, int64_t k, float* sums, int64_t pitch) {
  for (int64_t first = 0; first < k; first += kRun) {
    Vector tile[kCols][2] = {};
    for (int64_t p = first; p < std::min(first + kRun, k); ++p) {
      Vector upper, lower;
      std::memcpy(&upper, a + p * kRows, sizeof upper);
      std::memcpy(&lower, a + p * kRows + kRows / 2, sizeof lower);
#pragma GCC unroll 6
      for (int j = 0; j < kCols; ++j) {
        tile[j][0] += upper * b[j * k + p];
        tile[j][1] += lower * b[j * k + p];
      }
    }
#pragma GCC unroll 12
    for (int i = 0; i < 2 * kCols; ++i) {
      float* to = sums + i / 2 * pitch + i % 2 * kRows / 2;
      Vector sum;
      std::memcpy(&sum, to, sizeof sum);
      sum += tile[i / 2][i % 2];
      std::memcpy(to, &sum, sizeof sum);
    }
  }
}

void cut_to_tf32(std::vector<float>& values) {
  for (float& x : values) x = std::bit_cast<float>(std::bit_cast<uint32_t>(x) & 0xffffe000U);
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
  const int64_t pitch = (m + kRows - 1) / kRows * kRows;
  std::vector<float> left(pitch * k), right(kBandCols * k), sums(kBandCols * pitch);
  for (int64_t top = 0; top < m; top += kRows) {
    for (int64_t p = 0; p < k; ++p) {
      for (int64_t i = top; i < std::min(top + kRows, m); ++i) {
        left[top * k + p * kRows + i - top] = a.get(i, p);
      }
    }
  }
  if (tf32) cut_to_tf32(left);
  for (int64_t first = 0; first < n; first += kBandCols) {
    const int64_t cols = std::min(kBandCols, n - first);
    for (int64_t j = 0; j < cols; ++j) {
      if (!b.bf16 && b.row_step == 1) {
        std::copy_n(static_cast<const float*>(b.data) + (first + j) * b.col_step, k, &right[j * k]);
      } else {
        for (int64_t p = 0; p < k; ++p) right[j * k + p] = b.get(p, first + j);
      }
    }
    if (tf32) cut_to_tf32(right);
    std::fill(sums.begin(), sums.end(), 0);
    for (int64_t top = 0; top < m; top += kRows) {
      for (int64_t j = 0; j < cols; j += kCols) {
        add_tile(&left[top * k], &right[j * k], k, &sums[j * pitch + top], pitch);
      }
    }
    for (int64_t j = 0; j < cols; ++j) take(first + j, &sums[j * pitch]);
  }
}

}  // namespace weft::emulator
