// Attention in fp32, for any types, strides and depth. A block owns a tile of rows and walks the
// other side's tiles. Eight threads share two owned rows: each holds every eighth of their scores,
// and four columns in every 32 of their results.

#include "kernels/cuda/spans.cuh"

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

  __device__ __forceinline__ void load(const Attending& p, Head head, const Heads& heads, int first,
                                       int end) {
    for (int i = static_cast<int>(threadIdx.x); i < kTile * kDepth / kPack; i += kThreads) {
      const int row = i / (kDepth / kPack), col = i % (kDepth / kPack) * kPack;
      Pack x;
      heads.array.load(head.start(heads, first + row) + col, first + row < end ? p.depth - col : 0,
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
  __device__ __forceinline__ void store(const Attending& p, Head head, const Heads& heads,
                                        int first, int end) {
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const int row = first + own_row(i);
      for_each(i, [&](float x, int col) {
        if (row < end && col < p.depth) heads.array.set(head.start(heads, row) + col, x);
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

// The scaled and biased score from q . k, for a key that the query sees.
__device__ __forceinline__ float score_of(const Attending& p, const Share& share, int query,
                                          int key, float dot) {
  return dot * p.scale + (p.bias.array.data != nullptr ? share.bias(query, key) : 0);
}

template <int kDepth>
__device__ __forceinline__ void load_keys(const Attending& p, const Share& share, int first,
                                          Board<kDepth>& board) {
  board.k.load(p, share.key_head(), p.k, first, p.keys);
  board.v.load(p, share.key_head(), p.v, first, p.keys);
}

template <int kDepth>
__device__ __forceinline__ void load_queries(const Attending& p, const Share& share, int first,
                                             Board<kDepth>& board) {
  board.q.load(p, share.head, p.q, first, p.queries);
  board.dout.load(p, share.head, p.dout, first, p.queries);
}

template <int kDepth>
__global__ void __launch_bounds__(kThreads, 1) attend(const __grid_constant__ Attending p) {
  auto& board = *static_cast<Board<kDepth>*>(dynamic_shared());
  const Share share(p, kTile, false);
  board.q.load(p, share.head, p.q, share.first, p.queries);
  const Span seen[2] = {keys_of(p, share, share.first + own_row(0)),
                        keys_of(p, share, share.first + own_row(1))};
  Sums<kDepth> out;
  float shift[2] = {-0x1p127F, -0x1p127F}, total[2] = {};
  const Span keys = keys_to_visit(p, share, kTile, kTile);
  for (int first = keys.begin; first < keys.end; first += kTile) {
    load_keys(p, share, first, board);
    board.mask.draw(p, share, share.first, first);
    __syncthreads();
    Scores scores;
    dots(board.q, board.k, p.depth, scores);
    float next[2] = {shift[0], shift[1]};
    for_each_score([&](int i, int j) {
      const int query = share.first + own_row(i), key = first + other_row(j);
      scores[i][j] = seen[i].has(key) ? score_of(p, share, query, key, scores[i][j]) : -infinity();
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
    out.for_each(i, [&](float& x, int) { x = sum == 0 ? 0 : x / sum; });
    const int query = share.first + own_row(i);
    if (query < p.queries && other_row(0) == 0) {
      p.log_sum_exp[share.place(query)] = sum == 0 ? 0 : shift[i] + logf(sum);
    }
  }
  out.store(p, share.head, p.out, share.first, p.queries);
}

// Turns q . k into the weight after dropout, and dout . v into the gradient of the score.
__device__ __forceinline__ void differentiate(const Attending& p, const Share& share, Span seen,
                                              int query, int key, float keep, float delta,
                                              float& score, float& slope) {
  if (!seen.has(key)) {
    score = slope = 0;
    return;
  }
  const float weight =
      expf(score_of(p, share, query, key, score) - p.log_sum_exp[share.place(query)]);
  score = weight * keep;
  slope = weight * (slope * keep - delta);
}

// What the gradient needs of this thread's two queries.
struct OwnQueries {
  Span seen[2];
  float delta[2];  // out . dout

  __device__ __forceinline__ OwnQueries(const Attending& p, const Share& share) {
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const int query = share.first + own_row(i);
      seen[i] = keys_of(p, share, query);
      float sum = 0;
      for (int d = other_row(0); d < p.depth && query < p.queries; d += kTeam) {
        sum += p.out.array.get(share.head.start(p.out, query) + d) *
               p.dout.array.get(share.head.start(p.dout, query) + d);
      }
      delta[i] = lanes_sum<kTeam>(sum);
    }
  }
};

// The gradient of the scores of the block's queries, which are on the board, for the keys from
// `first` on.
template <int kDepth>
__device__ __forceinline__ void find_slopes(const Attending& p, const Share& share, int first,
                                            const OwnQueries& queries, Board<kDepth>& board,
                                            Scores& slopes) {
  load_keys(p, share, first, board);
  board.mask.draw(p, share, share.first, first);
  __syncthreads();
  Scores scores;
  dots(board.q, board.k, p.depth, scores);
  dots(board.dout, board.v, p.depth, slopes);
  for_each_score([&](int i, int j) {
    differentiate(p, share, queries.seen[i], share.first + own_row(i), first + other_row(j),
                  board.mask.factor(p, own_row(i), other_row(j)), queries.delta[i], scores[i][j],
                  slopes[i][j]);
  });
}

template <int kDepth>
__global__ void __launch_bounds__(kThreads, 1) query_gradient(const __grid_constant__ Attending p) {
  auto& board = *static_cast<Board<kDepth>*>(dynamic_shared());
  const Share share(p, kTile, false);
  load_queries(p, share, share.first, board);
  const OwnQueries queries(p, share);
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    const int query = share.first + own_row(i);
    if (query < p.queries && other_row(0) == 0) p.delta[share.place(query)] = queries.delta[i];
  }
  Sums<kDepth> dq;
  const Span keys = keys_to_visit(p, share, kTile, kTile);
  for (int first = keys.begin; first < keys.end; first += kTile) {
    Scores slopes;
    find_slopes(p, share, first, queries, board, slopes);
    for_each_score([&](int i, int j) { slopes[i][j] *= p.scale; });
    board.slopes.store(slopes);
    __syncthreads();
    dq.add(board.slopes, board.k);
    __syncthreads();
  }
  dq.store(p, share.head, p.dq, share.first, p.queries);
}

template <int kDepth>
__global__ void __launch_bounds__(kThreads, 1) key_gradient(const __grid_constant__ Attending p) {
  auto& board = *static_cast<Board<kDepth>*>(dynamic_shared());
  Share share(p, kTile, true);
  load_keys(p, share, share.first, board);
  Sums<kDepth> dk, dv;
  const Span queries = queries_to_visit(p, share, kTile, kTile);
  do {
    for (int first = queries.begin; first < queries.end; first += kTile) {
      load_queries(p, share, first, board);
      board.mask.draw(p, share, first, share.first);
      __syncthreads();
      Scores scores, slopes;
      dots(board.k, board.q, p.depth, scores);
      dots(board.v, board.dout, p.depth, slopes);
      Span seen[kTile / kTeam];
#pragma unroll
      for (int j = 0; j < kTile / kTeam; ++j) seen[j] = keys_of(p, share, first + other_row(j));
      for_each_score([&](int i, int j) {
        const int query = first + other_row(j);
        const float delta = query < p.queries ? p.delta[share.place(query)] : 0;
        differentiate(p, share, seen[j], query, share.first + own_row(i),
                      board.mask.factor(p, other_row(j), own_row(i)), delta, scores[i][j],
                      slopes[i][j]);
        slopes[i][j] *= p.scale;
      });
      board.weights.store(scores);
      board.slopes.store(slopes);
      __syncthreads();
      dv.add(board.weights, board.dout);
      dk.add(board.slopes, board.q);
      __syncthreads();
    }
  } while (share.next_in_group());
  dk.store(p, share.key_head(), p.dk, share.first, p.keys);
  dv.store(p, share.key_head(), p.dv, share.first, p.keys);
}

// A block owns a tile of dbias, and adds up in a fixed order all tiles of scores that it was added
// to.
template <int kDepth>
__global__ void __launch_bounds__(kThreads, 1) bias_gradient(const __grid_constant__ Attending p) {
  auto& board = *static_cast<Board<kDepth>*>(dynamic_shared());
  const int* extents = p.bias_extents;
  int rest = static_cast<int>(blockIdx.x);
  const auto digit = [&](int base) {
    const int own = rest % base;
    rest /= base;
    return own;
  };
  const int first_key = digit((p.keys + kTile - 1) / kTile) * kTile;
  const int first_query = digit((extents[2] + kTile - 1) / kTile) * kTile;
  const Head own{rest / extents[1], rest % extents[1]};
  const int tiles = extents[2] == 1 ? (p.queries + kTile - 1) / kTile : 1;
  const int heads = p.heads.value / extents[1], turns = p.batch / extents[0] * heads * tiles;
  Scores sums = {};
  for (int turn = 0; turn < turns; ++turn) {
    const Share share(p, Head{own.batch + turn / tiles / heads, own.number + turn / tiles % heads},
                      first_query + turn % tiles * kTile);
    if (!keys_to_visit(p, share, kTile, kTile).has(first_key)) continue;
    load_queries(p, share, share.first, board);
    const OwnQueries queries(p, share);
    Scores slopes;
    find_slopes(p, share, first_key, queries, board, slopes);
    for_each_score([&](int i, int j) { sums[i][j] += slopes[i][j]; });
    __syncthreads();
  }
  board.slopes.store(sums);
  __syncthreads();
  const int col = static_cast<int>(threadIdx.x) % kTile;
  for (int row = static_cast<int>(threadIdx.x) / kTile; row < kTile; row += kThreads / kTile) {
    if (first_query + row >= extents[2] || first_key + col >= p.keys) break;
    float sum = board.slopes.rows[row][col];
    for (int r = 1; extents[2] == 1 && r < kTile; ++r) sum += board.slopes.rows[r][col];
    p.dbias.array.set(own.start(p.dbias, first_query + row) + first_key + col, sum);
  }
}

template <int kDepth>
void prepare_depth(LaunchList& list, const Attending& p, Routine routine) {
  if (routine == Routine::bias_gradient) {
    const int* e = p.bias_extents;
    const int64_t blocks = divide_up(p.keys, kTile) * divide_up(e[2], kTile) * e[1] * e[0];
    return launch(list, bias_gradient<kDepth>, blocks, kThreads, p, sizeof(Board<kDepth>));
  }
  if (routine == Routine::own) {
    return launch_tiles(list, attend<kDepth>, p, kTile, false, kThreads,
                        offsetof(Board<kDepth>, dout));
  }
  const bool of_keys = routine == Routine::key_gradient;
  launch_tiles(list, of_keys ? key_gradient<kDepth> : query_gradient<kDepth>, p, kTile, of_keys,
               kThreads, sizeof(Board<kDepth>));
}

}  // namespace

void prepare_plain_attention(LaunchList& list, const Step& step) {
  const Attending p = attending_of(list, step);
  if (p.depth <= 32) return prepare_depth<32>(list, p, step.routine);
  if (p.depth <= 64) return prepare_depth<64>(list, p, step.routine);
  prepare_depth<kMaxAttentionDepth>(list, p, step.routine);
}

}  // namespace weft::kernels::cuda
