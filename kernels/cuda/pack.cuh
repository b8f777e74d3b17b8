// Moves elements between memory and fp32 registers, 16 bytes at a time where it can. NVRTC compiles
// this file too.
#pragma once

#include "kernels/cuda/intrinsics.cuh"
#include "kernels/cuda/nest.h"

namespace weft::kernels::cuda {

struct Bf16 {
  unsigned short bits;
};

struct alignas(16) Words {
  unsigned word[4];
};

using Pack = float[kPack];

__device__ __forceinline__ float infinity() { return __uint_as_float(0x7f800000U); }
__device__ __forceinline__ float low_half(unsigned pair) { return __uint_as_float(pair << 16); }
__device__ __forceinline__ float high_half(unsigned pair) {
  return __uint_as_float(pair & 0xffff0000U);
}

template <class T>
__device__ __forceinline__ T smaller(T a, T b) {
  return a < b ? a : b;
}

// Saying that the memory is global, by __cvta_global_to_generic, sends NVRTC 13.0 into an endless
// loop.
template <class T>
__device__ __forceinline__ T* global(Index address) {
  return reinterpret_cast<T*>(address);
}

// Divides `index` by `extent` and returns the remainder. 32 bits divide several times as fast.
__device__ __forceinline__ Index split(Index& index, Index extent) {
  const Index whole = index;
  index = (whole | extent) >> 32 == 0 ? static_cast<unsigned>(whole) / static_cast<unsigned>(extent)
                                      : whole / extent;
  return whole - index * extent;
}

__device__ __forceinline__ Index thread_in_grid() {
  return static_cast<Index>(blockIdx.x) * blockDim.x + threadIdx.x;
}

__device__ __forceinline__ float widen(float x) { return x; }
__device__ __forceinline__ float widen(int x) { return static_cast<float>(x); }
__device__ __forceinline__ float widen(Bf16 x) { return low_half(x.bits); }

__device__ __forceinline__ void put(float* to, float x) { *to = x; }
__device__ __forceinline__ void put(int* to, float x) { *to = static_cast<int>(x); }
__device__ __forceinline__ void put(Bf16* to, float x) {
  to->bits = static_cast<unsigned short>(round_pair(x, 0));
}

__device__ __forceinline__ void load_aligned(const Bf16* from, Pack& x) {
  const Words words = *reinterpret_cast<const Words*>(from);
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    x[2 * i] = low_half(words.word[i]);
    x[2 * i + 1] = high_half(words.word[i]);
  }
}

__device__ __forceinline__ void store_aligned(Bf16* to, const Pack& x) {
  Words words;
#pragma unroll
  for (int i = 0; i < 4; ++i) words.word[i] = round_pair(x[2 * i], x[2 * i + 1]);
  *reinterpret_cast<Words*>(to) = words;
}

template <class T>
struct alignas(16) Four {
  T element[4];
};

template <class T>
__device__ __forceinline__ void load_aligned(const T* from, Pack& x) {
  const Four<T> low = reinterpret_cast<const Four<T>*>(from)[0];
  const Four<T> high = reinterpret_cast<const Four<T>*>(from)[1];
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    x[i] = widen(low.element[i]);
    x[i + 4] = widen(high.element[i]);
  }
}

template <class T>
__device__ __forceinline__ void store_aligned(T* to, const Pack& x) {
  Four<T> low, high;
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    put(&low.element[i], x[i]);
    put(&high.element[i], x[i + 4]);
  }
  reinterpret_cast<Four<T>*>(to)[0] = low;
  reinterpret_cast<Four<T>*>(to)[1] = high;
}

// Reads `count` elements that lie `step` apart, and fills up with zeros. `aligned` promises that
// `from` is a multiple of 16 bytes if the step is 1.
template <class T>
__device__ __forceinline__ void load_pack(const T* from, Index step, int count, bool aligned,
                                          Pack& x) {
  if (aligned && step == 1 && count == kPack) return load_aligned(from, x);
#pragma unroll
  for (int j = 0; j < kPack; ++j) x[j] = widen(j < count ? from[j * step] : T{});
}

template <class T>
__device__ __forceinline__ void store_pack(T* to, Index step, int count, bool aligned,
                                           const Pack& x) {
  if (aligned && step == 1 && count == kPack) return store_aligned(to, x);
#pragma unroll
  for (int j = 0; j < kPack; ++j) {
    if (j < count) put(to + j * step, x[j]);
  }
}

constexpr unsigned kWholeWarp = 0xffffffffU;

// The sum over each run of kLanes lanes, in all of them.
template <int kLanes>
__device__ __forceinline__ float lanes_sum(float x) {
#pragma unroll
  for (int mask = kLanes / 2; mask > 0; mask /= 2) x += __shfl_xor_sync(kWholeWarp, x, mask);
  return x;
}

template <int kLanes>
__device__ __forceinline__ float lanes_max(float x) {
#pragma unroll
  for (int mask = kLanes / 2; mask > 0; mask /= 2) {
    x = fmaxf(x, __shfl_xor_sync(kWholeWarp, x, mask));
  }
  return x;
}

}  // namespace weft::kernels::cuda
