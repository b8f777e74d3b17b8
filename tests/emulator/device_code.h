// What lets the host's compiler take CUDA kernels as they are: the keywords, the built-in variables
// and functions, and a twin of each function in kernels/cuda/intrinsics.cuh. It includes no
// standard header, so that a generated kernel compiles in a blink.
#pragma once

#include "tests/emulator/threads.h"

#undef __global__
#undef __device__
#undef __host__
#undef __shared__
#undef __forceinline__
#undef __launch_bounds__
#undef __grid_constant__
#define __global__
#define __device__
#define __host__
#define __shared__ static  // One block runs at a time.
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __grid_constant__

#define threadIdx (weft::emulator::place.thread)
#define blockIdx (weft::emulator::place.block)
#define blockDim (weft::emulator::place.block_size)
#define gridDim (weft::emulator::place.grid_size)

inline void __syncthreads() { weft::emulator::meet_block(); }
inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
inline float __fdividef(float x, float y) { return x / y; }
inline int __ffs(int x) { return __builtin_ffs(x); }

inline float __shfl_xor_sync(unsigned lanes, float x, int mask) {
  const auto* all = weft::emulator::meet_warp(lanes, {{__builtin_bit_cast(unsigned, x)}});
  return __uint_as_float(all[(threadIdx.x % 32) ^ mask].words[0]);
}

inline unsigned __shfl_sync(unsigned lanes, unsigned x, int from) {
  return weft::emulator::meet_warp(lanes, {{x}})[from % 32].words[0];
}

inline int __all_sync(unsigned lanes, int holds) {
  const auto* all = weft::emulator::meet_warp(lanes, {{holds != 0 ? 1U : 0U}});
  unsigned votes = 1;
  for (int lane = 0; lane < 32; ++lane) votes &= all[lane].words[0];
  return static_cast<int>(votes);
}

// One thread runs at a time, so each sees all that the others wrote.
inline void __threadfence() {}
inline float __ldcg(const float* from) { return *from; }
inline unsigned atomicInc(unsigned* counter, unsigned last) {
  const unsigned old = *counter;
  *counter = old >= last ? 0 : old + 1;
  return old;
}

namespace weft::kernels::cuda {

inline void* dynamic_shared() { return emulator::place.dynamic_shared; }

inline unsigned round_pair(float low, float high) {
  return emulator::round_to_bf16(low) | emulator::round_to_bf16(high) << 16;
}

inline float fast_exp2(float x) { return x < -126 ? 0 : __builtin_exp2f(x); }

template <int kBytes>
void start_copy(void* to, const void* from, bool real) {
  emulator::start_copy(to, real ? from : nullptr, kBytes);
}

using emulator::finish_copies;
using emulator::multiply_add;

template <bool kColumns>
void load_matrices(const void* row, unsigned (&pairs)[4]) {
  emulator::load_matrices(row, kColumns, pairs);
}

}  // namespace weft::kernels::cuda
