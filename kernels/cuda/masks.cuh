// Which weights of a warp's strip dropout keeps. One draw serves eight neighbouring keys, but a
// lane holds just two of those. So each lane draws a word of bits for the warp, and the lanes swap
// them.
#pragma once

#include "kernels/cuda/fragments.cuh"

namespace weft::kernels::cuda {

// For a strip of 16 queries by kCols keys.
template <int kCols>
class QueryMask {
 public:
  // Lane 16 h + r draws half h of the keys for row r.
  __device__ __forceinline__ QueryMask(const Share& share, int first_query, int first_key) {
    const unsigned drawn =
        share.kept<kHalf>(first_query + lane() % 16, first_key + lane() / 16 * kHalf);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      words_[i / 2][i % 2] =
          __shfl_sync(kWholeWarp, drawn, lane_row(i / 2) + 16 * (i % 2)) >> lane_col();
    }
  }
  // Of Strip::values[n][e].
  __device__ __forceinline__ bool keeps(int n, int e) const {
    return (words_[e / 2][8 * n / kHalf] & 1U << (8 * n % kHalf + e % 2)) != 0;
  }

 private:
  static constexpr int kHalf = kCols / 2;
  unsigned words_[2][2];
};

// For a strip of 16 keys by kCols queries.
template <int kCols>
class KeyMask {
 public:
  // Lane l draws all 16 keys for kCols / 32 neighbouring queries.
  __device__ __forceinline__ KeyMask(const Share& share, int first_query, int first_key) {
    unsigned drawn = 0;
#pragma unroll
    for (int i = 0; i < kEach; ++i) {
      drawn |= share.kept<16>(first_query + kEach * lane() + i, first_key) << 16 * i;
    }
    if (kEach == 1) drawn |= __shfl_sync(kWholeWarp, drawn, lane() | 1) << 16;
#pragma unroll
    for (int n = 0; n < kCols / 8; ++n) {
      const unsigned pair = __shfl_sync(kWholeWarp, drawn, (8 * n + lane_col()) / kEach);
      // This lane's four bits are now eight apart, which leaves room for those of the other
      // columns.
      bits_ |= (pair >> lane_row(0) & 0x01010101U) << n;
    }
  }
  __device__ __forceinline__ bool keeps(int n, int e) const {
    return (bits_ & 1U << (16 * (e % 2) + 8 * (e / 2) + n)) != 0;
  }

 private:
  static constexpr int kEach = kCols / 32;
  unsigned bits_ = 0;
};

// Takes the place of either, without dropout.
struct NoMask {
  __device__ __forceinline__ NoMask(const Share&, int, int) {}
  __device__ __forceinline__ bool keeps(int, int) const { return true; }
};

}  // namespace weft::kernels::cuda
