// Attention in bf16 on the tensor cores. Each warp keeps a strip of its block's rows in registers,
// and the block fetches the other side's next tile while it works on the present one.
//
// Each kernel is compiled twice. With kMasked it takes any masks and a bias; without, it knows only
// the causal mask, and has the registers to keep more warps on a multiprocessor.

#include "kernels/cuda/masks.cuh"

namespace weft::kernels::cuda {
namespace {

// The gradient's kernels hold twice as many strips, so fewer of their warps fit a multiprocessor.
constexpr int kForwardWarps = 8;
constexpr int kGradientWarps = 4;

template <int kDepth>
constexpr int kTile = 4096 / kDepth;

template <int kDepth>
struct Tiles {
  SharedTile<kTile<kDepth>, kDepth> first, second;  // k and v, or q and dout
  float log_sum_exp[kTile<kDepth>], delta[kTile<kDepth>];
  Span bounds[kTile<kDepth>];  // The starts and ends of these queries.
};

// The gradient of the keys holds dk and dv in registers, which leaves too few for k and v.
template <int kDepth>
struct KeyBoard {
  Tiles<kDepth> buffers[2];
  ParkedFactors<kDepth, 32 * kGradientWarps> k, v;
};

template <bool kDropout, class Mask>
using MaskIf = std::conditional_t<kDropout, Mask, NoMask>;

// The shuffle tells the compiler that all lanes agree, and so that the warp's branches do not
// diverge.
__device__ __forceinline__ int first_of_warp(const Share& share) {
  return share.first + static_cast<int>(__shfl_sync(kWholeWarp, threadIdx.x / 32, 0)) * kStripRows;
}

// Whether `query` sees `key`, if there is no mask but the causal one.
__device__ __forceinline__ bool sees(const Attending& p, int query, int key) {
  return key < p.keys && key <= query + p.reach;
}

// q . k with its bias, which is divided by the scale that both get later; or -inf.
__device__ __forceinline__ float masked(const Attending& p, const Share& share, Span seen,
                                        int query, int key, float dot) {
  if (!seen.has(key)) return -infinity();
  return p.bias.array.data == nullptr ? dot : fmaf(share.bias(query, key), 1 / p.scale, dot);
}

// Calls visit(buffer, first row) for the tiles of `rows`, as fetch() brings them.
template <int kDepth, class Fetch, class Visit>
__device__ __forceinline__ void walk(Span rows, Fetch fetch, Visit visit) {
  auto* buffers = static_cast<Tiles<kDepth>*>(dynamic_shared());
  if (rows.begin < rows.end) fetch(buffers[0], rows.begin);
  for (int first = rows.begin, turn = 0; first < rows.end; first += kTile<kDepth>, turn ^= 1) {
    finish_copies();
    __syncthreads();
    if (first + kTile<kDepth> < rows.end) fetch(buffers[turn ^ 1], first + kTile<kDepth>);
    visit(buffers[turn], first);
  }
}

// Calls visit(buffer, first key, scores) for each tile of keys that the warp's queries see. The
// scores are q . k, or -inf where masked.
template <int kDepth, int kWarps, bool kMasked, class Visit>
__device__ __forceinline__ void walk_keys(const Attending& p, const Share& share, Visit visit) {
  const int own = first_of_warp(share);
  Factors<kDepth> q;
  q.load(p, share.head, p.q, own, p.queries);
  const Head key_head = share.key_head();
  const auto fetch = [&](Tiles<kDepth>& buffer, int first) {
    buffer.first.template fetch<32 * kWarps>(p, key_head, p.k, first, p.keys);
    buffer.second.template fetch<32 * kWarps>(p, key_head, p.v, first, p.keys);
  };
  const Span seen[2] = {keys_of(p, share, own + lane_row(0)), keys_of(p, share, own + lane_row(1))};
  const Span keys = keys_to_visit<kMasked>(p, share, kWarps * kStripRows, kTile<kDepth>);
  walk<kDepth>(keys, fetch, [&](const Tiles<kDepth>& buffer, int first) {
    const Span tile{first, first + kTile<kDepth>};
    if (kMasked ? __all_sync(kWholeWarp, !seen[0].meets(tile) && !seen[1].meets(tile)) != 0
                : own >= p.queries || !sees(p, own + kStripRows - 1, first)) {
      return;
    }
    Strip<kTile<kDepth>> scores;
    scores.add_dots(q, buffer.first);
    if (!kMasked && !sees(p, own, tile.end - 1)) {
      scores.for_each([&](int n, int e, int half, int col) {
        if (!sees(p, own + lane_row(half), first + col)) scores.values[n][e] = -infinity();
      });
    }
    if (kMasked && (p.bias.array.data != nullptr ||
                    __all_sync(kWholeWarp, seen[0].holds(tile) && seen[1].holds(tile)) == 0)) {
      scores.for_each([&](int n, int e, int half, int col) {
        float& score = scores.values[n][e];
        score = masked(p, share, seen[half], own + lane_row(half), first + col, score);
      });
    }
    visit(buffer, first, scores);
  });
}

template <int kDepth, bool kDropout, bool kMasked>
__global__ void __launch_bounds__(32 * kForwardWarps, kDepth <= 64 && !kDropout && !kMasked ? 2 : 1)
    attend(const __grid_constant__ Attending p) {
  const Share share(p, kForwardWarps * kStripRows, false);
  const int own = first_of_warp(share);
  const float scale = p.scale * kLog2E;
  Strip<kDepth> out;
  float shift[2] = {-0x1p127F, -0x1p127F}, total[2] = {};  // The shifts are powers of two.
  walk_keys<kDepth, kForwardWarps, kMasked>(
      p, share, [&](const auto& buffer, int first, auto& scores) {
        float best[2] = {-infinity(), -infinity()}, fade[2];
        scores.for_each([&](int n, int e, int half, int) {
          best[half] = fmaxf(best[half], scores.values[n][e]);
        });
#pragma unroll
        for (int half = 0; half < 2; ++half) {
          const float next = fmaxf(shift[half], lanes_max<4>(best[half]) * scale);
          fade[half] = fast_exp2(shift[half] - next);
          shift[half] = next;
          total[half] *= fade[half];
        }
        out.for_each([&](int n, int e, int half, int) { out.values[n][e] *= fade[half]; });
        const MaskIf<kDropout, QueryMask<kTile<kDepth>>> mask(share, own, first);
        scores.for_each([&](int n, int e, int half, int) {
          float& weight = scores.values[n][e];
          weight = fast_exp2(fmaf(weight, scale, -shift[half]));
          total[half] += weight;
          weight = mask.keeps(n, e) ? weight : 0;
        });
        out.add_weighted(scores, buffer.second);
      });
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const float sum = lanes_sum<4>(total[half]);
    const bool blind = kMasked && sum == 0;
    out.store(p, share.head, p.out, own, p.queries, half, blind ? 0 : p.boost / sum);
    const int query = own + lane_row(half);
    if (query < p.queries && lane_col() == 0) {
      p.log_sum_exp[share.place(query)] = blind ? 0 : shift[half] / kLog2E + logf(sum);
    }
  }
}

template <int kDepth, bool kDropout, bool kMasked>
__global__ void __launch_bounds__(32 * kGradientWarps,
                                  kDepth <= 64 && !kDropout && !kMasked ? 3 : 1)
    query_gradient(const __grid_constant__ Attending p) {
  const Share share(p, kGradientWarps * kStripRows, false);
  const int own = first_of_warp(share);
  const float scale = p.scale * kLog2E;
  Factors<kDepth> dout, out;
  dout.load(p, share.head, p.dout, own, p.queries);
  out.load(p, share.head, p.out, own, p.queries);
  float delta[2] = {}, shift[2] = {};
#pragma unroll
  for (int i = 0; i < kDepth / 4; ++i) {
    const unsigned x = out.pairs[i / 4][i % 4], y = dout.pairs[i / 4][i % 4];
    delta[i % 2] += low_half(x) * low_half(y) + high_half(x) * high_half(y);
  }
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    delta[half] = lanes_sum<4>(delta[half]);
    const int query = own + lane_row(half);
    if (query >= p.queries) continue;
    shift[half] = p.log_sum_exp[share.place(query)] * kLog2E;
    if (lane_col() == 0) p.delta[share.place(query)] = delta[half];
  }
  Strip<kDepth> dq;
  walk_keys<kDepth, kGradientWarps, kMasked>(
      p, share, [&](const auto& buffer, int first, auto& scores) {
        Strip<kTile<kDepth>> slopes;
        slopes.add_dots(dout, buffer.second);
        const MaskIf<kDropout, QueryMask<kTile<kDepth>>> mask(share, own, first);
        slopes.for_each([&](int n, int e, int half, int) {
          float& slope = slopes.values[n][e];
          slope = fmaf(mask.keeps(n, e) ? slope : 0, kDropout ? p.boost : 1, -delta[half]) *
                  fast_exp2(fmaf(scores.values[n][e], scale, -shift[half]));
        });
        dq.add_weighted(slopes, buffer.first);
      });
  dq.store(p, share.head, p.dq, own, p.queries, 0, p.scale);
  dq.store(p, share.head, p.dq, own, p.queries, 1, p.scale);
}

// Starts to fetch all that the gradient of the keys needs of the queries from `first` on.
template <int kDepth, bool kMasked>
__device__ __forceinline__ void fetch_queries(const Attending& p, const Share& share,
                                              Tiles<kDepth>& buffer, int first) {
  buffer.first.template fetch<32 * kGradientWarps>(p, share.head, p.q, first, p.queries);
  buffer.second.template fetch<32 * kGradientWarps>(p, share.head, p.dout, first, p.queries);
  const int i = static_cast<int>(threadIdx.x);
  if (i >= kTile<kDepth>) return;
  const bool real = first + i < p.queries;
  const int query = real ? first + i : first;
  start_copy<4>(&buffer.log_sum_exp[i], p.log_sum_exp + share.place(query), real);
  start_copy<4>(&buffer.delta[i], p.delta + share.place(query), real);
  const auto fetch_bound = [&](int& to, const Bounds& from, int otherwise) {
    if (from.data != nullptr) return start_copy<4>(&to, from.at(share.head.batch, query), real);
    to = real ? otherwise : 0;
  };
  if (!kMasked) return;
  fetch_bound(buffer.bounds[i].begin, p.starts, 0);
  fetch_bound(buffer.bounds[i].end, p.ends, p.keys);
}

// Masks the scores of a warp's keys, which start at `own`, for the queries from `first` on.
template <int kDepth, bool kMasked>
__device__ __forceinline__ void mask_queries(const Attending& p, const Share& share,
                                             const Tiles<kDepth>& buffer, int first, int own,
                                             Strip<kTile<kDepth>>& scores) {
  if constexpr (kMasked) {
    const auto seen_by = [&](int col) { return keys_within(p, first + col, buffer.bounds[col]); };
    bool whole = p.bias.array.data == nullptr;
#pragma unroll
    for (int turn = 0; turn < kTile<kDepth> / 32; ++turn) {
      whole = whole && seen_by(32 * turn + lane()).holds({own, own + kStripRows});
    }
    if (__all_sync(kWholeWarp, whole) != 0) return;
    scores.for_each([&](int n, int e, int half, int col) {
      float& score = scores.values[n][e];
      score = masked(p, share, seen_by(col), first + col, own + lane_row(half), score);
    });
  } else if (!sees(p, first, own + kStripRows - 1)) {
    scores.for_each([&](int n, int e, int half, int col) {
      if (!sees(p, first + col, own + lane_row(half))) scores.values[n][e] = -infinity();
    });
  }
}

// Here a strip's rows are keys. With kMasked a block walks the queries of each head that shares
// them; without, no heads may share. Queries past the end arrive as zeros and add nothing.
template <int kDepth, bool kDropout, bool kMasked>
__global__ void __launch_bounds__(32 * kGradientWarps)
    key_gradient(const __grid_constant__ Attending p) {
  Share share(p, kGradientWarps * kStripRows, true);
  const int own = first_of_warp(share);
  const float scale = p.scale * kLog2E;
  auto& board = *static_cast<KeyBoard<kDepth>*>(dynamic_shared());
  board.k.load(p, share.key_head(), p.k, own, p.keys);
  board.v.load(p, share.key_head(), p.v, own, p.keys);
  const auto fetch = [&](Tiles<kDepth>& buffer, int first) {
    fetch_queries<kDepth, kMasked>(p, share, buffer, first);
  };
  Strip<kDepth> dk, dv;
  const auto visit = [&](const Tiles<kDepth>& buffer, int first) {
    if (!sees(p, first + kTile<kDepth> - 1, own)) return;
    const MaskIf<kDropout, KeyMask<kTile<kDepth>>> mask(share, first, own);
    Strip<kTile<kDepth>> scores, slopes;
    scores.add_dots(board.k, buffer.first);
    mask_queries<kDepth, kMasked>(p, share, buffer, first, own, scores);
    slopes.add_dots(board.v, buffer.second);
    scores.for_each([&](int n, int e, int, int col) {
      const float shift = buffer.log_sum_exp[col] * kLog2E;
      const float weight = fast_exp2(fmaf(scores.values[n][e], scale, -shift));
      const float keep = !kDropout ? 1 : mask.keeps(n, e) ? p.boost : 0;
      scores.values[n][e] = weight * keep;
      slopes.values[n][e] = weight * fmaf(slopes.values[n][e], keep, -buffer.delta[col]);
    });
    dv.add_weighted(scores, buffer.second);
    dk.add_weighted(slopes, buffer.first);
  };
  const Span queries =
      queries_to_visit<kMasked>(p, share, kGradientWarps * kStripRows, kTile<kDepth>);
  do {
    walk<kDepth>(queries, fetch, visit);
    if (kMasked) __syncthreads();  // The next head's first tile overwrites a buffer.
  } while (kMasked && share.next_in_group());
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    dk.store(p, share.key_head(), p.dk, own, p.keys, half, p.scale);
    dv.store(p, share.key_head(), p.dv, own, p.keys, half, 1);
  }
}

template <int kDepth, bool kDropout, bool kMasked>
void prepare_variant(LaunchList& list, const Attending& p, Routine routine) {
  const bool of_keys = routine == Routine::key_gradient;
  const auto add = [&](void (*kernel)(Attending), int warps) {
    launch_tiles(list, kernel, p, warps * kStripRows, of_keys, 32 * warps,
                 of_keys ? sizeof(KeyBoard<kDepth>) : 2 * sizeof(Tiles<kDepth>));
  };
  if (routine == Routine::own) return add(attend<kDepth, kDropout, kMasked>, kForwardWarps);
  add(of_keys ? key_gradient<kDepth, kDropout, kMasked> : query_gradient<kDepth, kDropout, kMasked>,
      kGradientWarps);
}

template <int kDepth>
auto variant_of(bool dropout, bool masks) {
  if (dropout)
    return masks ? prepare_variant<kDepth, true, true> : prepare_variant<kDepth, true, false>;
  return masks ? prepare_variant<kDepth, false, true> : prepare_variant<kDepth, false, false>;
}

}  // namespace

void prepare_tensor_attention(LaunchList& list, const Step& step) {
  const Attending p = attending_of(list, step);
  const bool masks = has_masks(std::get<Attention>(step.call.kernel)) ||
                     (p.group.value > 1 && step.routine == Routine::key_gradient);
  (p.depth <= 64 ? variant_of<64> : variant_of<128>)(p.least_kept > 0, masks)(list, p,
                                                                              step.routine);
}

}  // namespace weft::kernels::cuda
