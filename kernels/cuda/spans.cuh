// Which keys a query of attention sees, and so which tiles a block has to visit.
#pragma once

#include "kernels/cuda/heads.cuh"

namespace weft::kernels::cuda {

__device__ __forceinline__ int larger(int a, int b) { return a > b ? a : b; }

// Of keys or of queries. It is empty unless begin < end.
struct Span {
  int begin, end;

  __device__ __forceinline__ bool has(int i) const { return begin <= i && i < end; }
  __device__ __forceinline__ bool holds(Span other) const {
    return begin <= other.begin && other.end <= end;
  }
  __device__ __forceinline__ bool meets(Span other) const {
    return larger(begin, other.begin) < smaller(end, other.end);
  }
  __device__ __forceinline__ void extend(Span other) {
    *this = {smaller(begin, other.begin), larger(end, other.end)};
  }
};

// What the causal mask and the window leave of `bounds`.
__device__ __forceinline__ Span keys_within(const Attending& p, int query, Span bounds) {
  return {larger(larger(bounds.begin, 0), query + p.oldest),
          smaller(smaller(bounds.end, p.keys), query + p.reach + 1)};
}

// Under all masks. A query past the last sees nothing.
__device__ __forceinline__ Span keys_of(const Attending& p, const Share& share, int query) {
  if (query >= p.queries) return {0, 0};
  return keys_within(p, query,
                     {p.starts.data != nullptr ? *p.starts.at(share.head.batch, query) : 0,
                      p.ends.data != nullptr ? *p.ends.at(share.head.batch, query) : p.keys});
}

// Gives each thread of the block the least span that holds the spans of all.
__device__ __forceinline__ Span join_spans(Span own) {
  __shared__ Span of_warps[32];
#pragma unroll
  for (int apart = 16; apart > 0; apart /= 2) {
    const auto of_other = [&](int x) {
      const int other = static_cast<int>(threadIdx.x % 32) ^ apart;
      return static_cast<int>(__shfl_sync(kWholeWarp, static_cast<unsigned>(x), other));
    };
    own.extend({of_other(own.begin), of_other(own.end)});
  }
  if (threadIdx.x % 32 == 0) of_warps[threadIdx.x / 32] = own;
  __syncthreads();
  for (unsigned warp = 0; warp < blockDim.x / 32; ++warp) own.extend(of_warps[warp]);
  __syncthreads();
  return own;
}

// Masks in memory have to be looked at query by query. kMayBeBounded = false promises that there
// are none. All threads of a block call these two, which begin on a multiple of `step`.

// The keys that the block's `count` queries see.
template <bool kMayBeBounded = true>
__device__ __forceinline__ Span keys_to_visit(const Attending& p, const Share& share, int count,
                                              int step) {
  const int last = smaller(share.first + count, p.queries) - 1;
  Span all{kMayBeBounded ? larger(share.first + p.oldest, 0) : 0,
           smaller(p.keys, last + p.reach + 1)};
  if (kMayBeBounded && (p.starts.data != nullptr || p.ends.data != nullptr)) {
    const int own = static_cast<int>(threadIdx.x);
    const Span seen = own < count ? keys_of(p, share, share.first + own) : Span{0, 0};
    all = join_spans(seen.begin < seen.end ? seen : Span{p.keys, 0});
  }
  return {all.begin / step * step, kMayBeBounded && all.begin >= all.end ? 0 : all.end};
}

// The queries that see the block's `count` keys.
template <bool kMayBeBounded = true>
__device__ __forceinline__ Span queries_to_visit(const Attending& p, const Share& share, int count,
                                                 int step) {
  const Span keys{share.first, share.first + count};
  Span all{larger(keys.begin - p.reach, 0),
           kMayBeBounded ? smaller(p.queries, keys.end - p.oldest) : p.queries};
  if (kMayBeBounded && (p.starts.data != nullptr || p.ends.data != nullptr)) {
    Span found{p.queries, 0};
    for (int query = all.begin + static_cast<int>(threadIdx.x); query < all.end;
         query += static_cast<int>(blockDim.x)) {
      if (keys_of(p, share, query).meets(keys)) found.extend({query, query + 1});
    }
    all = join_spans(found);
  }
  return {all.begin / step * step, all.begin >= all.end ? 0 : all.end};
}

}  // namespace weft::kernels::cuda
