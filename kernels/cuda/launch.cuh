// What the hand-written kernels share: their launch, and memory whose type is known at run time.
// They wait for memory, not for a branch on the type, so one kernel serves every mix of types.
#pragma once

#include <cuda_runtime.h>

#include "kernels/cuda/functions.cuh"
#include "kernels/cuda/prepare.h"

namespace weft::kernels::cuda {

// Every kernel takes one struct. A launch of no blocks is left out.
template <class Arguments>
void launch(LaunchList& list, void (*kernel)(Arguments), int64_t blocks, int threads,
            Arguments arguments, int shared_bytes = 0) {
  if (blocks == 0) return;
  if (shared_bytes > 48 * 1024) {
    check(cudaFuncSetAttribute(reinterpret_cast<const void*>(kernel),
                               cudaFuncAttributeMaxDynamicSharedMemorySize, shared_bytes),
          "allowing a kernel its shared memory");
  }
  list.launches.emplace_back([=, grid = grid_of(blocks)](cudaStream_t stream) mutable {
    void* argument = &arguments;
    check(cudaLaunchKernel(kernel, dim3(grid), dim3(threads), &argument, shared_bytes, stream),
          "launching a kernel");
  });
}

// One thread for each of `count` items. The last block may have threads to spare.
template <class Arguments>
void launch_each(LaunchList& list, void (*kernel)(Arguments), int64_t count, Arguments arguments) {
  launch(list, kernel, divide_up(count, kBlockThreads), kBlockThreads, arguments);
}

struct Array {
  void* data;
  DType type;

  __device__ __forceinline__ float get(Index i) const {
    float x;
    visit([&](auto* all) { x = widen(all[i]); });
    return x;
  }
  __device__ __forceinline__ void set(Index i, float x) const {
    visit([&](auto* all) { put(all + i, x); });
  }

  // Up to a pack of elements that lie `step` apart, wherever they start.
  __device__ __forceinline__ void load(Index i, Index count, Pack& x, Index step = 1) const {
    visit([&](auto* all) { load_pack(all + i, step, of_pack(count), is_aligned(all + i), x); });
  }
  __device__ __forceinline__ void store(Index i, Index count, const Pack& x, Index step = 1) const {
    visit([&](auto* all) { store_pack(all + i, step, of_pack(count), is_aligned(all + i), x); });
  }

  template <class Use>
  __device__ __forceinline__ void visit(Use use) const {
    if (type == DType::bf16) return use(static_cast<Bf16*>(data));
    if (type == DType::f32) return use(static_cast<float*>(data));
    use(static_cast<int*>(data));
  }
  static __device__ __forceinline__ int of_pack(Index count) {
    return static_cast<int>(smaller<Index>(count, kPack));
  }
  static __device__ __forceinline__ bool is_aligned(const void* pointer) {
    return reinterpret_cast<size_t>(pointer) % 16 == 0;
  }
};

inline Array array_of(const LaunchList& list, const View& view) {
  return {list.address(view), view.type};
}

template <class T>
T* pointer_to(const LaunchList& list, const View& view) {
  return reinterpret_cast<T*>(list.address(view));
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

inline Cube cube_of(const LaunchList& list, const View& view) {
  return {array_of(list, view),
          {view.extents[0], view.extents[1], view.extents[2]},
          {view.strides[0], view.strides[1], view.strides[2]}};
}

}  // namespace weft::kernels::cuda
