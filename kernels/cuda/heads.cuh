// The arguments of the attention kernels, and one block's share of the work.
#pragma once

#include <cmath>

#include "kernels/cuda/attention.h"
#include "kernels/cuda/launch.cuh"
#include "kernels/random.h"

namespace weft::kernels::cuda {

// [batch, heads, rows, depth]
struct Heads {
  Array array;
  Index strides[3];
};

struct Attending {
  Heads q, k, v, out, dout, dq, dk, dv;
  float* log_sum_exp;
  float* delta;  // For each query, out . dout. The launch for dq leaves it for the next one.
  Index all_heads;
  int heads, queries, keys, depth;
  int reach;  // Query i sees keys up to i + reach.
  float scale;
  unsigned
      least_kept;  // Dropout keeps a weight whose 16 random bits are at least this; 0 for none.
  float boost;     // What it multiplies such a weight by.
  unsigned long long key;
  const int* step;
  Index first_group, group_strides[3];  // The counter, in groups of eight.
};

inline Attending attending_of(const LaunchList& list, const Step& step) {
  const Call& call = step.call;
  const auto& attention = std::get<Attention>(call.kernel);
  const auto heads_of = [&](const View& view) {
    return Heads{array_of(list, view), {view.strides[0], view.strides[1], view.strides[2]}};
  };
  const std::vector<View>& in = call.inputs;
  const std::vector<View>& out = call.outputs;
  Attending p{heads_of(in[0]), heads_of(in[1]), heads_of(in[2])};
  p.out = heads_of(attention.gradient ? in[3] : out[0]);
  p.log_sum_exp = pointer_to<float>(list, attention.gradient ? in[4] : out[1]);
  if (attention.gradient) {
    p.delta = pointer_to<float>(list, step.workspace);
    p.dout = heads_of(in[5]);
    p.dq = heads_of(out[0]);
    p.dk = heads_of(out[1]);
    p.dv = heads_of(out[2]);
  }
  const Extents& extents = in[0].extents;
  p.all_heads = extents[0] * extents[1];
  p.heads = static_cast<int>(extents[1]);
  p.queries = static_cast<int>(extents[2]);
  p.keys = static_cast<int>(in[1].extents[2]);
  p.depth = static_cast<int>(extents[3]);
  p.reach = attention.causal ? static_cast<int>(std::min<int64_t>(attention.first_query, p.keys))
                             : p.keys;
  p.scale = attention.scale;
  p.least_kept = static_cast<unsigned>(std::ceil(attention.dropout * 0x1p16F));
  p.boost = 1 / (1 - attention.dropout);
  if (attention.dropout > 0) {
    const View& counter = in[in.size() - 2];
    p.key = attention.key;
    p.step = pointer_to<int>(list, in.back());
    p.first_group = counter.offset / kCoarseGroup;
    for (int d = 0; d < 3; ++d) p.group_strides[d] = counter.strides[d] / kCoarseGroup;
  }
  return p;
}

// A block's head, and its tile of that head's queries or keys.
class Share {
 public:
  // With a causal mask the last queries and the first keys have the most work, and start first.
  __device__ __forceinline__ Share(const Attending& p, int tile, bool of_keys) : p_(p) {
    const int tiles = ((of_keys ? p.keys : p.queries) + tile - 1) / tile;
    const int turn = static_cast<int>(blockIdx.x % tiles);
    const int flat = static_cast<int>(blockIdx.x / tiles);
    first = (of_keys ? turn : tiles - 1 - turn) * tile;
    batch_ = flat / p.heads;
    head_ = flat % p.heads;
  }

  __device__ __forceinline__ Index start(const Heads& heads, int row) const {
    return batch_ * heads.strides[0] + head_ * heads.strides[1] + row * heads.strides[2];
  }
  // In log_sum_exp and delta.
  __device__ __forceinline__ Index place(int query) const {
    return (static_cast<Index>(batch_) * p_.heads + head_) * p_.queries + query;
  }
  __device__ __forceinline__ bool sees(int query, int key) const {
    return key < p_.keys && key <= query + p_.reach;
  }
  // How many keys the queries before `end` see.
  __device__ __forceinline__ int keys_seen(int end) const {
    return smaller(p_.keys, smaller(end, p_.queries) + p_.reach);
  }
  // The start of the first tile of queries that sees `key`.
  __device__ __forceinline__ int first_to_see(int key, int tile) const {
    return key > p_.reach ? (key - p_.reach) / tile * tile : 0;
  }
  // Bit i says whether dropout keeps the weight of `query` for key `first_key + i`, for i < kKeys.
  // Both kKeys and first_key are multiples of eight.
  template <int kKeys>
  __device__ __forceinline__ unsigned kept(int query, int first_key) const {
    const Index* strides = p_.group_strides;
    const Index group = p_.first_group + batch_ * strides[0] + head_ * strides[1] +
                        query * strides[2] + static_cast<unsigned>(first_key) / kCoarseGroup;
    unsigned bits = 0;
#pragma unroll
    for (int g = kKeys / kCoarseGroup - 1; g >= 0; --g) {
      const CoarseDraws draws = coarse_draws(p_.key, *p_.step, group + g);
      // Shifts in the sign of a difference, which takes fewer instructions than a comparison.
#pragma unroll
      for (int i = kCoarseGroup - 1; i >= 0; --i)
        bits = bits << 1 | (p_.least_kept - 1 - draws.bits(i)) >> 31;
    }
    return bits;
  }

  int first;

 private:
  const Attending& p_;
  int batch_, head_;
};

}  // namespace weft::kernels::cuda
