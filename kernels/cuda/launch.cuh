// What the hand-written kernels share: their launch, and memory whose type is known at run time.
// They wait for memory, not for a branch on the type, so one kernel serves every mix of types.
#pragma once

#include <cuda_runtime.h>

#include "kernels/cuda/pack.cuh"
#include "kernels/cuda/plan.h"

namespace weft::kernels::cuda {

constexpr unsigned kWholeWarp = 0xffffffffU;

// Every kernel takes one struct. A launch of no blocks is left out.
template <class Arguments>
void launch(Plan& plan, void (*kernel)(Arguments), int64_t blocks, int threads, Arguments arguments,
            int shared_bytes = 0) {
  if (blocks == 0) return;
  if (shared_bytes > 48 * 1024) {
    check(cudaFuncSetAttribute(reinterpret_cast<const void*>(kernel),
                               cudaFuncAttributeMaxDynamicSharedMemorySize, shared_bytes),
          "allowing a kernel its shared memory");
  }
  plan.launches.emplace_back([=, grid = grid_of(blocks)](cudaStream_t stream) mutable {
    void* argument = &arguments;
    check(cudaLaunchKernel(kernel, dim3(grid), dim3(threads), &argument, shared_bytes, stream),
          "launching a kernel");
  });
}

// One thread for each of `count` items. The last block may have threads to spare.
template <class Arguments>
void launch_each(Plan& plan, void (*kernel)(Arguments), int64_t count, Arguments arguments) {
  launch(plan, kernel, divide_up(count, kBlockThreads), kBlockThreads, arguments);
}

struct Array {
  void* data;
  DType type;

  __device__ __forceinline__ float get(Index i) const {
    if (type == DType::bf16) return widen(static_cast<const Bf16*>(data)[i]);
    if (type == DType::f32) return static_cast<const float*>(data)[i];
    return widen(static_cast<const int*>(data)[i]);
  }
  __device__ __forceinline__ void set(Index i, float x) const {
    if (type == DType::bf16) return put(static_cast<Bf16*>(data) + i, x);
    if (type == DType::f32) return put(static_cast<float*>(data) + i, x);
    put(static_cast<int*>(data) + i, x);
  }

  // Up to a pack of neighbouring floating-point elements, wherever they start.
  __device__ __forceinline__ void load(Index i, Index count, Pack& x) const {
    const int taken = static_cast<int>(smaller<Index>(count, kPack));
    if (type == DType::bf16) {
      const Bf16* from = static_cast<const Bf16*>(data) + i;
      return load_pack(from, 1, taken, is_aligned(from), x);
    }
    const float* from = static_cast<const float*>(data) + i;
    load_pack(from, 1, taken, is_aligned(from), x);
  }
  __device__ __forceinline__ void store(Index i, Index count, const Pack& x) const {
    const int taken = static_cast<int>(smaller<Index>(count, kPack));
    if (type == DType::bf16) {
      Bf16* to = static_cast<Bf16*>(data) + i;
      return store_pack(to, 1, taken, is_aligned(to), x);
    }
    float* to = static_cast<float*>(data) + i;
    store_pack(to, 1, taken, is_aligned(to), x);
  }

  static __device__ __forceinline__ bool is_aligned(const void* pointer) {
    return reinterpret_cast<size_t>(pointer) % 16 == 0;
  }
};

inline Array array_of(const Plan& plan, const View& view) {
  return {plan.address(view), view.type};
}

template <class T>
T* pointer_to(const Plan& plan, const View& view) {
  return reinterpret_cast<T*>(plan.address(view));
}

// A view of three dimensions.
struct Cube {
  Array array;
  Index extents[3];
  Index strides[3];

  __device__ __forceinline__ Index at(Index i, Index j, Index k) const {
    return i * strides[0] + j * strides[1] + k * strides[2];
  }
  __host__ __device__ Index elements() const { return extents[0] * extents[1] * extents[2]; }
};

inline Cube cube_of(const Plan& plan, const View& view) {
  return {array_of(plan, view),
          {view.extents[0], view.extents[1], view.extents[2]},
          {view.strides[0], view.strides[1], view.strides[2]}};
}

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
