// Attention in fp32, for any types, strides and depth. A block owns a tile of rows and walks the
// other side's tiles. Eight threads share two owned rows: each holds every eighth of their scores,
// and four columns in every 32 of their results.

#include "kernels/cuda/heads.cuh"

namespace weft::kernels::cuda {
namespace {

constexpr int kTile = 32;
constexpr int kThreads = 128;
constexpr int kTeam = 8;

using Scores = float[2][kTile / kTeam];

__device__ __forceinline__ int own_row(int i) {
  return static_cast<int>(threadIdx.x) / kTeam * 2 + i;
}
__device__ __forceinline__ int other_row(int j) {
  return static_cast<int>(threadIdx.x) % kTeam + j * kTeam;
}

template <class Visit>
__device__ __forceinline__ void for_each_score(Visit visit) {
#pragma unroll
  for (int i = 0; i < 2; ++i) {
#pragma unroll
    for (int j = 0; j < kTile / kTeam; ++j) visit(i, j);
  }
}

// The spare column puts neighbouring rows into different banks.
template <int kDepth>
struct Tile {
  Four<float> rows[kTile][kDepth / 4 + 1];

  __device__ __forceinline__ void load(const Attending& p, const Share& share, const Heads& heads,
                                       int first, int end) {
    for (int i = static_cast<int>(threadIdx.x); i < kTile * kDepth / kPack; i += kThreads) {
      const int row = i / (kDepth / kPack), col = i % (kDepth / kPack) * kPack;
      Pack x;
      heads.array.load(share.start(heads, first + row) + col, first + row < end ? p.depth - col : 0,
                       x);
      store_aligned(rows[row][col / 4].element, x);
    }
  }
};

struct Weights {
  float rows[kTile][kTile + 1];

  __device__ __forceinline__ void store(const Scores& scores) {
    for_each_score([&](int i, int j) { rows[own_row(i)][other_row(j)] = scores[i][j]; });
  }
};

// Which of a tile's weights dropout keeps. Each thread draws for eight of them.
struct Mask {
  unsigned char bits[kTile][kTile / 8];  // [query, key / 8]

  __device__ __forceinline__ void draw(const Attending& p, const Share& share, int first_query,
                                       int first_key) {
    static_assert(kThreads == sizeof bits);
    if (p.least_kept == 0) return;
    const int query = static_cast<int>(threadIdx.x) / 4, group = static_cast<int>(threadIdx.x) % 4;
    bits[query][group] =
        static_cast<unsigned char>(share.kept<8>(first_query + query, first_key + 8 * group));
  }
  // What dropout multiplies a weight by.
  __device__ __forceinline__ float factor(const Attending& p, int query, int key) const {
    return p.least_kept == 0 ? 1 : (bits[query][key / 8] >> key % 8 & 1) != 0 ? p.boost : 0;
  }
};

template <int kDepth>
__device__ __forceinline__ void dots(const Tile<kDepth>& own, const Tile<kDepth>& other, int depth,
                                     Scores& scores) {
  for_each_score([&](int i, int j) { scores[i][j] = 0; });
  for (int d = 0; d * 4 < depth; ++d) {
    for_each_score([&](int i, int j) {
      const Four<float> a = own.rows[own_row(i)][d], b = other.rows[other_row(j)][d];
#pragma unroll
      for (int e = 0; e < 4; ++e) scores[i][j] += a.element[e] * b.element[e];
    });
  }
}

template <int kDepth>
struct Sums {
  Four<float> rows[2][kDepth / 32] = {};

  // Calls visit(element, column) for this thread's part of its row `i`.
  template <class Visit>
  __device__ __forceinline__ void for_each(int i, Visit visit) {
#pragma unroll
    for (int c = 0; c < kDepth / 32; ++c) {
#pragma unroll
      for (int e = 0; e < 4; ++e) visit(rows[i][c].element[e], other_row(c) * 4 + e);
    }
  }
  __device__ __forceinline__ void add(const Weights& weights, const Tile<kDepth>& other) {
#pragma unroll 4
    for (int r = 0; r < kTile; ++r) {
#pragma unroll
      for (int c = 0; c < kDepth / 32; ++c) {
        const Four<float> x = other.rows[r][other_row(c)];
        for_each_score([&](int i, int e) {
          rows[i][c].element[e] += weights.rows[own_row(i)][r] * x.element[e];
        });
      }
    }
  }
  __device__ __forceinline__ void store(const Attending& p, const Share& share, const Heads& heads,
                                        int end) {
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const int row = share.first + own_row(i);
      for_each(i, [&](float x, int col) {
        if (row < end && col < p.depth) heads.array.set(share.start(heads, row) + col, x);
      });
    }
  }
};

template <int kDepth>
struct Board {
  Tile<kDepth> q, k, v;
  Weights weights;
  Mask mask;
  Tile<kDepth> dout;
  Weights slopes;
};

template <int kDepth>
__global__ void __launch_bounds__(kThreads, 1) attend(const __grid_constant__ Attending p) {
  auto& board = *static_cast<Board<kDepth>*>(dynamic_shared());
  const Share share(p, kTile, false);
  board.q.load(p, share, p.q, share.first, p.queries);
  Sums<kDepth> out;
  float shift[2] = {-0x1p127F, -0x1p127F}, total[2] = {};
  for (int first = 0; first < share.keys_seen(share.first + kTile); first += kTile) {
    board.k.load(p, share, p.k, first, p.keys);
    board.v.load(p, share, p.v, first, p.keys);
    board.mask.draw(p, share, share.first, first);
    __syncthreads();
    Scores scores;
    dots(board.q, board.k, p.depth, scores);
    float next[2] = {shift[0], shift[1]};
    for_each_score([&](int i, int j) {
      const bool seen = share.sees(share.first + own_row(i), first + other_row(j));
      scores[i][j] = seen ? scores[i][j] * p.scale : -infinity();
      next[i] = fmaxf(next[i], scores[i][j]);
    });
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      next[i] = lanes_max<kTeam>(next[i]);
      const float fade = expf(shift[i] - next[i]);
      shift[i] = next[i];
      total[i] *= fade;
      out.for_each(i, [&](float& x, int) { x *= fade; });
    }
    for_each_score([&](int i, int j) {
      scores[i][j] = expf(scores[i][j] - shift[i]);
      total[i] += scores[i][j];
      scores[i][j] *= board.mask.factor(p, own_row(i), other_row(j));
    });
    board.weights.store(scores);
    __syncthreads();
    out.add(board.weights, board.v);
    __syncthreads();
  }
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    const float sum = lanes_sum<kTeam>(total[i]);
    out.for_each(i, [&](float& x, int) { x /= sum; });
    const int query = share.first + own_row(i);
    if (query < p.queries && other_row(0) == 0) {
      p.log_sum_exp[share.place(query)] = shift[i] + logf(sum);
    }
  }
  out.store(p, share, p.out, p.queries);
}

// Turns q . k into the weight after dropout, and dout . v into the gradient of q . k.
__device__ __forceinline__ void differentiate(const Attending& p, const Share& share, int query,
                                              int key, float keep, float delta, float& score,
                                              float& slope) {
  if (query >= p.queries || !share.sees(query, key)) {
    score = slope = 0;
    return;
  }
  const float weight = expf(score * p.scale - p.log_sum_exp[share.place(query)]);
  score = weight * keep;
  slope = weight * (slope * keep - delta) * p.scale;
}

template <int kDepth>
__global__ void __launch_bounds__(kThreads, 1) query_gradient(const __grid_constant__ Attending p) {
  auto& board = *static_cast<Board<kDepth>*>(dynamic_shared());
  const Share share(p, kTile, false);
  board.q.load(p, share, p.q, share.first, p.queries);
  board.dout.load(p, share, p.dout, share.first, p.queries);
  float delta[2] = {};
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    const int query = share.first + own_row(i);
    for (int d = other_row(0); d < p.depth && query < p.queries; d += kTeam) {
      delta[i] += p.out.array.get(share.start(p.out, query) + d) *
                  p.dout.array.get(share.start(p.dout, query) + d);
    }
    delta[i] = lanes_sum<kTeam>(delta[i]);
    if (query < p.queries && other_row(0) == 0) p.delta[share.place(query)] = delta[i];
  }
  Sums<kDepth> dq;
  for (int first = 0; first < share.keys_seen(share.first + kTile); first += kTile) {
    board.k.load(p, share, p.k, first, p.keys);
    board.v.load(p, share, p.v, first, p.keys);
    board.mask.draw(p, share, share.first, first);
    __syncthreads();
    Scores scores, slopes;
    dots(board.q, board.k, p.depth, scores);
    dots(board.dout, board.v, p.depth, slopes);
    for_each_score([&](int i, int j) {
      differentiate(p, share, share.first + own_row(i), first + other_row(j),
                    board.mask.factor(p, own_row(i), other_row(j)), delta[i], scores[i][j],
                    slopes[i][j]);
    });
    board.slopes.store(slopes);
    __syncthreads();
    dq.add(board.slopes, board.k);
    __syncthreads();
  }
  dq.store(p, share, p.dq, p.queries);
}

template <int kDepth>
__global__ void __launch_bounds__(kThreads, 1) key_gradient(const __grid_constant__ Attending p) {
  auto& board = *static_cast<Board<kDepth>*>(dynamic_shared());
  const Share share(p, kTile, true);
  board.k.load(p, share, p.k, share.first, p.keys);
  board.v.load(p, share, p.v, share.first, p.keys);
  Sums<kDepth> dk, dv;
  for (int first = share.first_to_see(share.first, kTile); first < p.queries; first += kTile) {
    board.q.load(p, share, p.q, first, p.queries);
    board.dout.load(p, share, p.dout, first, p.queries);
    board.mask.draw(p, share, first, share.first);
    __syncthreads();
    Scores scores, slopes;
    dots(board.k, board.q, p.depth, scores);
    dots(board.v, board.dout, p.depth, slopes);
    for_each_score([&](int i, int j) {
      const int query = first + other_row(j);
      const float delta = query < p.queries ? p.delta[share.place(query)] : 0;
      differentiate(p, share, query, share.first + own_row(i),
                    board.mask.factor(p, other_row(j), own_row(i)), delta, scores[i][j],
                    slopes[i][j]);
    });
    board.weights.store(scores);
    board.slopes.store(slopes);
    __syncthreads();
    dv.add(board.weights, board.dout);
    dk.add(board.slopes, board.q);
    __syncthreads();
  }
  dk.store(p, share, p.dk, p.keys);
  dv.store(p, share, p.dv, p.keys);
}

template <int kDepth>
void prepare_depth(LaunchList& list, const Attending& p, Routine routine) {
  const auto add = [&](void (*kernel)(Attending), int rows, int shared_bytes) {
    launch(list, kernel, p.all_heads * divide_up(rows, kTile), kThreads, p, shared_bytes);
  };
  if (routine == Routine::own) return add(attend<kDepth>, p.queries, offsetof(Board<kDepth>, dout));
  if (routine == Routine::query_gradient)
    return add(query_gradient<kDepth>, p.queries, sizeof(Board<kDepth>));
  add(key_gradient<kDepth>, p.keys, sizeof(Board<kDepth>));
}

}  // namespace

void prepare_plain_attention(LaunchList& list, const Step& step) {
  const Attending p = attending_of(list, step);
  if (p.depth <= 32) return prepare_depth<32>(list, p, step.routine);
  if (p.depth <= 64) return prepare_depth<64>(list, p, step.routine);
  prepare_depth<kMaxAttentionDepth>(list, p, step.routine);
}

}  // namespace weft::kernels::cuda
