// Ends a reduction over many blocks within the launch that began it. Each block leaves its share of
// the results in memory and takes a ticket, and the one that takes the last ticket combines the
// shares. It does so in a fixed order, so the bits do not depend on which block that is, and no
// block ever waits for another. NVRTC compiles this file too.
#pragma once

#include "kernels/cuda/functions.cuh"

namespace weft::kernels::cuda {

// Shares are combined in a tree, so many at a time.
constexpr int kFan = 32;

// A counter for each group of shares, at each level of the tree. The last ticket sets its counter
// back to zero. A GPU's kernels run one after the other, so these serve every launch.
static __device__ unsigned tickets[3][1024];

// Whether this block is the last of `count` to come. If so, it sees all that the others wrote.
__device__ __forceinline__ bool comes_last(unsigned* counter, unsigned count) {
  __shared__ bool last;
  __threadfence();
  __syncthreads();
  if (threadIdx.x == 0) last = atomicInc(counter, count - 1) == count - 1;
  __syncthreads();
  if (last) __threadfence();
  return last;
}

// All threads of a block call this, after they have written share number `mine` of shares[count,
// width]. `set` tells apart the independent reductions of a launch. Returns true in one block,
// which finds the results in the first share. It must read them with __ldcg, past its own cache.
template <class Total>
__device__ __forceinline__ bool join_shares(float* shares, int width, int count, int mine,
                                            int set) {
  const int groups = (count + kFan - 1) / kFan;
#pragma unroll 1
  for (int apart = 1, level = 0; apart < count; apart *= kFan, ++level) {
    const int first = mine - mine % (apart * kFan);
    const int members = smaller((count - first + apart - 1) / apart, kFan);
    if (!comes_last(&tickets[level][set * groups + first / kFan], members)) return false;
    for (int col = threadIdx.x; col < width; col += blockDim.x) {
      float* column = shares + static_cast<Index>(first) * width + col;
      Pack x[kFan / kPack];
#pragma unroll
      for (int m = 0; m < kFan; ++m) {
        x[m / kPack][m % kPack] =
            m < members ? __ldcg(column + static_cast<Index>(m * apart) * width) : Total::nothing();
      }
      Total total;
#pragma unroll
      for (const Pack& part : x) total.add(part);
      *column = total.result();
    }
  }
  __syncthreads();
  return true;
}

}  // namespace weft::kernels::cuda
