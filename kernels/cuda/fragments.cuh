// Strips of 16 rows that a warp holds in registers, laid out as multiply_add() wants them, and the
// tiles in shared memory that it multiplies them with.
#pragma once

#include "kernels/cuda/spans.cuh"

namespace weft::kernels::cuda {

constexpr int kStripRows = 16;

__device__ __forceinline__ int lane() { return static_cast<int>(threadIdx.x) % 32; }
// A lane has a part in two rows of a strip, and in two of every eight columns.
__device__ __forceinline__ int lane_row(int half) { return lane() / 4 + 8 * half; }
__device__ __forceinline__ int lane_col() { return lane() % 4 * 2; }

// bf16[kRows, kDepth]. The spare columns put neighbouring rows into different banks.
template <int kRows, int kDepth>
struct alignas(16) SharedTile {
  Bf16 rows[kRows][kDepth + 8];

  // Starts to fetch the head's rows from `first` on. Those from `end` on become zeros.
  template <int kThreads>
  __device__ __forceinline__ void fetch(const Attending& p, Head head, const Heads& heads,
                                        int first, int end) {
    constexpr int kPacks = kDepth / kPack, kRowsAtOnce = kThreads / kPacks;
    const int row = static_cast<int>(threadIdx.x / kPacks);
    const int col = static_cast<int>(threadIdx.x % kPacks) * kPack;
    const auto* all = static_cast<const Bf16*>(heads.array.data);
    const Bf16* from = all + head.start(heads, first + row) + col;
#pragma unroll
    for (int ahead = 0; ahead < kRows; ahead += kRowsAtOnce) {
      const bool real = first + row + ahead < end && col < p.depth;
      start_copy<16>(&rows[row + ahead][col], real ? from + ahead * heads.strides[2] : all, real);
    }
  }
};

// bf16[16, kCols], as the left side of a product.
template <int kCols>
struct Factors {
  unsigned pairs[kCols / 16][4];

  __device__ __forceinline__ void load(const Attending& p, Head head, const Heads& heads, int first,
                                       int end) {
    const auto* data = static_cast<const Bf16*>(heads.array.data);
#pragma unroll
    for (int k = 0; k < kCols / 16; ++k) {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const int row = first + lane_row(i % 2), col = 16 * k + 8 * (i / 2) + lane_col();
        const Bf16* pair = data + head.start(heads, row) + col;
        pairs[k][i] = row < end && col < p.depth ? *reinterpret_cast<const unsigned*>(pair) : 0;
      }
    }
  }
  __device__ __forceinline__ void get(int k, unsigned (&to)[4]) const {
#pragma unroll
    for (int i = 0; i < 4; ++i) to[i] = pairs[k][i];
  }
};

// The same, parked in shared memory by a kernel that is short of registers. A thread reads only
// what it wrote itself.
template <int kCols, int kThreads>
struct ParkedFactors {
  Words pairs[kCols / 16][kThreads];

  __device__ __forceinline__ void load(const Attending& p, Head head, const Heads& heads, int first,
                                       int end) {
    Factors<kCols> factors;
    factors.load(p, head, heads, first, end);
#pragma unroll
    for (int k = 0; k < kCols / 16; ++k) {
      Words words;
      factors.get(k, words.word);
      pairs[k][threadIdx.x] = words;
    }
  }
  __device__ __forceinline__ void get(int k, unsigned (&to)[4]) const {
    const Words words = pairs[k][threadIdx.x];
#pragma unroll
    for (int i = 0; i < 4; ++i) to[i] = words.word[i];
  }
};

// fp32[16, kCols], as the result of a product.
template <int kCols>
struct Strip {
  float values[kCols / 8][4] = {};

  // Calls visit(n, e, half, column) for this lane's elements values[n][e].
  template <class Visit>
  static __device__ __forceinline__ void for_each(Visit visit) {
#pragma unroll
    for (int n = 0; n < kCols / 8; ++n) {
#pragma unroll
      for (int e = 0; e < 4; ++e) visit(n, e, e / 2, 8 * n + lane_col() + e % 2);
    }
  }

  // Adds left tile^T.
  template <class Left, int kDepth>
  __device__ __forceinline__ void add_dots(const Left& factors,
                                           const SharedTile<kCols, kDepth>& tile) {
    const int row = lane() % 8 + lane() / 16 * 8, col = lane() / 8 % 2 * 8;
#pragma unroll
    for (int k = 0; k < kDepth / 16; ++k) {
      unsigned left[4];
      factors.get(k, left);
#pragma unroll
      for (int n = 0; n < kCols / 16; ++n) {
        unsigned right[4];
        load_matrices<false>(&tile.rows[16 * n + row][16 * k + col], right);
        multiply_add(left, right[0], right[1], values[2 * n]);
        multiply_add(left, right[2], right[3], values[2 * n + 1]);
      }
    }
  }

  // Adds weights tile, with the weights rounded to bf16.
  template <int kRows>
  __device__ __forceinline__ void add_weighted(const Strip<kRows>& weights,
                                               const SharedTile<kRows, kCols>& tile) {
    const int row = lane() % 16, col = lane() / 16 * 8;
#pragma unroll
    for (int k = 0; k < kRows / 16; ++k) {
      const float(&low)[4] = weights.values[2 * k];
      const float(&high)[4] = weights.values[2 * k + 1];
      const unsigned left[4] = {round_pair(low[0], low[1]), round_pair(low[2], low[3]),
                                round_pair(high[0], high[1]), round_pair(high[2], high[3])};
#pragma unroll
      for (int n = 0; n < kCols / 16; ++n) {
        unsigned right[4];
        load_matrices<true>(&tile.rows[16 * k + row][16 * n + col], right);
        multiply_add(left, right[0], right[1], values[2 * n]);
        multiply_add(left, right[2], right[3], values[2 * n + 1]);
      }
    }
  }

  // Stores one of this lane's two rows, times `factor`.
  __device__ __forceinline__ void store(const Attending& p, Head head, const Heads& heads,
                                        int first, int end, int half, float factor) const {
    const int row = first + lane_row(half);
    const Index start = head.start(heads, row) + lane_col();
#pragma unroll
    for (int n = 0; n < kCols / 8; ++n) {
      if (row >= end || 8 * n >= p.depth) continue;
      const float x = values[n][2 * half] * factor, y = values[n][2 * half + 1] * factor;
      if (heads.array.type == DType::bf16) {
        static_cast<unsigned*>(heads.array.data)[start / 2 + 4 * n] = round_pair(x, y);
      } else {
        static_cast<float2*>(heads.array.data)[start / 2 + 4 * n] = float2{x, y};
      }
    }
  }
};

}  // namespace weft::kernels::cuda
