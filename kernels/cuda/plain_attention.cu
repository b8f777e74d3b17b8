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
  Tile<kDepth> dout;
  Weights slopes;
};

template <int kDepth>
__global__ void __launch_bounds__(kThreads) attend(const __grid_constant__ Attending p) {
  auto& board = *static_cast<Board<kDepth>*>(dynamic_shared());
  const Share share(p, kTile, false);
  board.q.load(p, share, p.q, share.first, p.queries);
  Sums<kDepth> out;
  float shift[2] = {-0x1p127F, -0x1p127F}, total[2] = {};
  for (int first = 0; first < share.keys_seen(share.first + kTile); first += kTile) {
    board.k.load(p, share, p.k, first, p.keys);
    board.v.load(p, share, p.v, first, p.keys);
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
      if (p.dropout > 0) scores[i][j] *= share.keep(share.first + own_row(i), first + other_row(j));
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
                                              int key, float delta, float& score, float& slope) {
  if (query >= p.queries || !share.sees(query, key)) {
    score = slope = 0;
    return;
  }
  const float weight = expf(score * p.scale - p.log_sum_exp[share.place(query)]);
  const float keep = p.dropout > 0 ? share.keep(query, key) : 1;
  score = weight * keep;
  slope = weight * (slope * keep - delta) * p.scale;
}

template <int kDepth>
__global__ void __launch_bounds__(kThreads) query_gradient(const __grid_constant__ Attending p) {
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
    __syncthreads();
    Scores scores, slopes;
    dots(board.q, board.k, p.depth, scores);
    dots(board.dout, board.v, p.depth, slopes);
    for_each_score([&](int i, int j) {
      differentiate(p, share, share.first + own_row(i), first + other_row(j), delta[i],
                    scores[i][j], slopes[i][j]);
    });
    board.slopes.store(slopes);
    __syncthreads();
    dq.add(board.slopes, board.k);
    __syncthreads();
  }
  dq.store(p, share, p.dq, p.queries);
}

template <int kDepth>
__global__ void __launch_bounds__(kThreads) key_gradient(const __grid_constant__ Attending p) {
  auto& board = *static_cast<Board<kDepth>*>(dynamic_shared());
  const Share share(p, kTile, true);
  board.k.load(p, share, p.k, share.first, p.keys);
  board.v.load(p, share, p.v, share.first, p.keys);
  Sums<kDepth> dk, dv;
  for (int first = share.first_to_see(share.first, kTile); first < p.queries; first += kTile) {
    board.q.load(p, share, p.q, first, p.queries);
    board.dout.load(p, share, p.dout, first, p.queries);
    __syncthreads();
    Scores scores, slopes;
    dots(board.k, board.q, p.depth, scores);
    dots(board.v, board.dout, p.depth, slopes);
    for_each_score([&](int i, int j) {
      const int query = first + other_row(j);
      const float delta = query < p.queries ? p.delta[share.place(query)] : 0;
      differentiate(p, share, query, share.first + own_row(i), delta, scores[i][j], slopes[i][j]);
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
void plan_depth(Plan& plan, const Attending& p, bool gradient) {
  launch(plan, gradient ? query_gradient<kDepth> : attend<kDepth>,
         p.all_heads * divide_up(p.queries, kTile), kThreads, p,
         gradient ? sizeof(Board<kDepth>) : offsetof(Board<kDepth>, dout));
  if (!gradient) return;
  launch(plan, key_gradient<kDepth>, p.all_heads * divide_up(p.keys, kTile), kThreads, p,
         sizeof(Board<kDepth>));
}

}  // namespace

void plan_plain_attention(Plan& plan, const Call& call, const Attention& attention) {
  const Attending p = attending_of(plan, call, attention);
  if (p.depth <= 32) return plan_depth<32>(plan, p, attention.gradient);
  if (p.depth <= 64) return plan_depth<64>(plan, p, attention.gradient);
  plan_depth<kMaxAttentionDepth>(plan, p, attention.gradient);
}

}  // namespace weft::kernels::cuda
