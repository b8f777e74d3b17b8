// The threads that share a row, in the kernels that work on whole rows. NVRTC compiles those around
// `Rows`, which source.cpp writes: the constants of steps/rows.h, and the types In0, Out0 and so
// on.
#pragma once

#include "kernels/cuda/shares.cuh"

namespace weft::kernels::cuda {

template <class Rows>
struct Team {
  static constexpr int kWarps = Rows::kTeam / 32;
  // Unrolled, a loop over the turns knows which of them are whole.
  static constexpr int kUnrolledTurns = Rows::kHeld ? Rows::kTurns : 1;

  static __device__ __forceinline__ int number() { return threadIdx.x / Rows::kTeam; }
  static __device__ __forceinline__ int member() { return threadIdx.x % Rows::kTeam; }
  // The first column of this thread's pack in a turn, and how many the pack has.
  static __device__ __forceinline__ int first(int turn) {
    return (turn * Rows::kTeam + member()) * kPack;
  }
  static __device__ __forceinline__ int count(int turn) {
    if ((turn + 1) * Rows::kTeam * kPack <= Rows::kWidth) return kPack;
    const int left = Rows::kWidth - first(turn);
    return Rows::kWidth % kPack == 0 ? (left > 0 ? kPack : 0) : smaller(left, kPack);
  }

  // Columns past the end read as zeros.
  template <class T>
  static __device__ __forceinline__ void read(const T* row, int turn, Pack& x) {
    if constexpr (Rows::kAligned && Rows::kWidth % kPack == 0) {
      // Without a branch, so that the next load need not wait for this one.
      const bool real = count(turn) > 0;
      load_aligned(row + (real ? first(turn) : 0), x);
#pragma unroll
      for (float& element : x) element = real ? element : 0;
    } else {
      load_pack(row + first(turn), 1, count(turn), Rows::kAligned, x);
    }
  }
  template <class T>
  static __device__ __forceinline__ void write(T* row, int turn, const Pack& x) {
    if (count(turn) > 0) store_pack(row + first(turn), 1, count(turn), Rows::kAligned, x);
  }

  // Gives every member the sums, or with kGreatest the maxima, of the team's values. Calls that
  // follow each other must differ in `parity`.
  template <bool kGreatest, int kCount>
  static __device__ __forceinline__ void combine(float (&values)[kCount], int parity) {
#pragma unroll
    for (float& value : values) value = kGreatest ? lanes_max<32>(value) : lanes_sum<32>(value);
    if constexpr (kWarps > 1) {
      __shared__ float boards[2][Rows::kTeams][kCount][kWarps];
      auto& board = boards[parity][number()];
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        if (member() % 32 == 0) board[i][member() / 32] = values[i];
      }
      __syncthreads();
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        values[i] = board[i][0];
#pragma unroll
        for (int w = 1; w < kWarps; ++w) {
          values[i] = kGreatest ? fmaxf(values[i], board[i][w]) : values[i] + board[i][w];
        }
      }
    }
  }
};

// A thread's packs of one row. It reads them once if they fit its registers, and otherwise each
// time.
template <class Rows, class T, bool kHeld = Rows::kHeld>
class Line {
 public:
  __device__ __forceinline__ void fetch(Index address, Index row) {
    start_ = global<const T>(address) + row * Rows::kWidth;
#pragma unroll
    for (int turn = 0; turn < (kHeld ? Rows::kTurns : 0); ++turn) {
      Team<Rows>::read(start_, turn, held_[turn]);
    }
  }
  __device__ __forceinline__ void get(int turn, Pack& x) const {
    if constexpr (!kHeld) return Team<Rows>::read(start_, turn, x);
#pragma unroll
    for (int j = 0; j < kPack; ++j) x[j] = held_[kHeld ? turn : 0][j];
  }

 private:
  const T* start_;
  Pack held_[kHeld ? Rows::kTurns : 1];
};

// Calls visit(turn) for each turn.
template <class Rows, class Visit>
__device__ __forceinline__ void for_each_turn(Visit visit) {
  constexpr int kUnroll = Team<Rows>::kUnrolledTurns;
#pragma unroll kUnroll
  for (int turn = 0; turn < Rows::kTurns; ++turn) visit(turn);
}

}  // namespace weft::kernels::cuda
