// The arithmetic of the stand-in for cuBLASLt, quick enough to train small models.
#pragma once

#include <cstdint>
#include <functional>

namespace weft::emulator {

// Element (i, j) lies at data[i * row_step + j * col_step].
struct Matrix {
  void* data = nullptr;
  bool bf16 = false;
  int64_t row_step = 0;
  int64_t col_step = 0;

  float get(int64_t i, int64_t j) const;
  void set(int64_t i, int64_t j, float x) const;
};

// Calls take(j, sums) with each column of a[m, k] b[k, n]. With `tf32`, operands keep 10 bits.
void multiply(const Matrix& a, const Matrix& b, int64_t m, int64_t n, int64_t k, bool tf32,
              const std::function<void(int64_t, const float*)>& take);

inline float Matrix::get(int64_t i, int64_t j) const {
  const int64_t at = i * row_step + j * col_step;
  if (!bf16) return static_cast<const float*>(data)[at];
  return __builtin_bit_cast(float, uint32_t{static_cast<const uint16_t*>(data)[at]} << 16);
}

}  // namespace weft::emulator
