// The arguments of the attention kernels, and one block's share of the work.
#pragma once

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
  float scale, dropout;
  unsigned long long key;
  const int* step;
  Index counter, counter_strides[4];
};

inline Attending attending_of(const Plan& plan, const Call& call, const Attention& attention) {
  const auto heads_of = [&](const View& view) {
    return Heads{array_of(plan, view), {view.strides[0], view.strides[1], view.strides[2]}};
  };
  const std::vector<View>& in = call.inputs;
  const std::vector<View>& out = call.outputs;
  Attending p{heads_of(in[0]), heads_of(in[1]), heads_of(in[2])};
  p.out = heads_of(attention.gradient ? in[3] : out[0]);
  p.log_sum_exp = pointer_to<float>(plan, attention.gradient ? in[4] : out[1]);
  if (attention.gradient) {
    Scratch scratch(call);
    p.delta = pointer_to<float>(plan, attention_scratch(call, scratch));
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
  p.dropout = attention.dropout;
  if (attention.dropout > 0) {
    const View& counter = in[in.size() - 2];
    p.key = attention.key;
    p.step = pointer_to<int>(plan, in.back());
    p.counter = counter.offset;
    std::copy(counter.strides.begin(), counter.strides.end(), p.counter_strides);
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
    if (p.dropout > 0) key_ = random_bits(p.key, *p.step);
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
  // What dropout multiplies a weight by.
  __device__ __forceinline__ float keep(int query, int key) const {
    const Index* strides = p_.counter_strides;
    const Index counter = p_.counter + batch_ * strides[0] + head_ * strides[1] +
                          query * strides[2] + key * strides[3];
    return random_uniform(key_, counter) >= p_.dropout ? 1 / (1 - p_.dropout) : 0;
  }

  int first;

 private:
  const Attending& p_;
  int batch_, head_;
  unsigned long long key_ = 0;
};

}  // namespace weft::kernels::cuda
