// Attention in bf16 on the tensor cores. Each warp keeps a strip of its block's rows in registers,
// and the block fetches the other side's next tile while it works on the present one.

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

// Calls visit(buffer, first row) for the tiles of rows [begin, end), as fetch() brings them.
template <int kDepth, class Fetch, class Visit>
__device__ __forceinline__ void walk(int begin, int end, Fetch fetch, Visit visit) {
  auto* buffers = static_cast<Tiles<kDepth>*>(dynamic_shared());
  if (begin < end) fetch(buffers[0], begin);
  for (int first = begin, turn = 0; first < end; first += kTile<kDepth>, turn ^= 1) {
    finish_copies();
    __syncthreads();
    if (first + kTile<kDepth> < end) fetch(buffers[turn ^ 1], first + kTile<kDepth>);
    visit(buffers[turn], first);
  }
}

// Calls visit(buffer, first key, scores) for each tile of keys that the warp's queries see. The
// scores are q . k, or -inf where masked.
template <int kDepth, int kWarps, class Visit>
__device__ __forceinline__ void walk_keys(const Attending& p, const Share& share, Visit visit) {
  const int own = first_of_warp(share);
  Factors<kDepth> q;
  q.load(p, share, p.q, own, p.queries);
  const auto fetch = [&](Tiles<kDepth>& buffer, int first) {
    buffer.first.template fetch<32 * kWarps>(p, share, p.k, first, p.keys);
    buffer.second.template fetch<32 * kWarps>(p, share, p.v, first, p.keys);
  };
  const int end = share.keys_seen(share.first + kWarps * kStripRows);
  walk<kDepth>(0, end, fetch, [&](const Tiles<kDepth>& buffer, int first) {
    if (own >= p.queries || !share.sees(own + kStripRows - 1, first)) return;
    Strip<kTile<kDepth>> scores;
    scores.add_dots(q, buffer.first);
    if (!share.sees(own, first + kTile<kDepth> - 1)) {
      scores.for_each([&](int n, int e, int half, int col) {
        if (!share.sees(own + lane_row(half), first + col)) scores.values[n][e] = -infinity();
      });
    }
    visit(buffer, first, scores);
  });
}

template <int kDepth, bool kDropout>
__global__ void __launch_bounds__(32 * kForwardWarps, kDepth <= 64 && !kDropout ? 2 : 1)
    attend(const __grid_constant__ Attending p) {
  const Share share(p, kForwardWarps * kStripRows, false);
  const int own = first_of_warp(share);
  const float scale = p.scale * kLog2E;
  Strip<kDepth> out;
  float shift[2] = {-0x1p127F, -0x1p127F}, total[2] = {};  // The shifts are powers of two.
  walk_keys<kDepth, kForwardWarps>(p, share, [&](const auto& buffer, int first, auto& scores) {
    float best[2] = {-infinity(), -infinity()}, fade[2];
    scores.for_each(
        [&](int n, int e, int half, int) { best[half] = fmaxf(best[half], scores.values[n][e]); });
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
    out.store(p, share, p.out, own, p.queries, half, p.boost / sum);
    const int query = own + lane_row(half);
    if (query < p.queries && lane_col() == 0) {
      p.log_sum_exp[share.place(query)] = shift[half] / kLog2E + logf(sum);
    }
  }
}

template <int kDepth, bool kDropout>
__global__ void __launch_bounds__(32 * kGradientWarps, kDepth <= 64 && !kDropout ? 3 : 1)
    query_gradient(const __grid_constant__ Attending p) {
  const Share share(p, kGradientWarps * kStripRows, false);
  const int own = first_of_warp(share);
  const float scale = p.scale * kLog2E;
  Factors<kDepth> dout, out;
  dout.load(p, share, p.dout, own, p.queries);
  out.load(p, share, p.out, own, p.queries);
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
  walk_keys<kDepth, kGradientWarps>(p, share, [&](const auto& buffer, int first, auto& scores) {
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
  dq.store(p, share, p.dq, own, p.queries, 0, p.scale);
  dq.store(p, share, p.dq, own, p.queries, 1, p.scale);
}

// Here a strip's rows are keys. Queries past the end arrive as zeros and add nothing.
template <int kDepth, bool kDropout>
__global__ void __launch_bounds__(32 * kGradientWarps)
    key_gradient(const __grid_constant__ Attending p) {
  const Share share(p, kGradientWarps * kStripRows, true);
  const int own = first_of_warp(share);
  const float scale = p.scale * kLog2E;
  auto& board = *static_cast<KeyBoard<kDepth>*>(dynamic_shared());
  board.k.load(p, share, p.k, own, p.keys);
  board.v.load(p, share, p.v, own, p.keys);
  const auto fetch = [&](Tiles<kDepth>& buffer, int first) {
    buffer.first.template fetch<32 * kGradientWarps>(p, share, p.q, first, p.queries);
    buffer.second.template fetch<32 * kGradientWarps>(p, share, p.dout, first, p.queries);
    const int i = static_cast<int>(threadIdx.x);
    if (i >= kTile<kDepth>) return;
    const bool real = first + i < p.queries;
    const Index place = share.place(real ? first + i : first);
    start_copy<4>(&buffer.log_sum_exp[i], p.log_sum_exp + place, real);
    start_copy<4>(&buffer.delta[i], p.delta + place, real);
  };
  Strip<kDepth> dk, dv;
  const int begin = share.first_to_see(share.first, kTile<kDepth>);
  walk<kDepth>(begin, p.queries, fetch, [&](const Tiles<kDepth>& buffer, int first) {
    if (!share.sees(first + kTile<kDepth> - 1, own)) return;
    const MaskIf<kDropout, KeyMask<kTile<kDepth>>> mask(share, first, own);
    Strip<kTile<kDepth>> scores, slopes;
    scores.add_dots(board.k, buffer.first);
    slopes.add_dots(board.v, buffer.second);
    if (!share.sees(first, own + kStripRows - 1)) {
      scores.for_each([&](int n, int e, int half, int col) {
        if (!share.sees(first + col, own + lane_row(half))) scores.values[n][e] = -infinity();
      });
    }
    scores.for_each([&](int n, int e, int, int col) {
      const float shift = buffer.log_sum_exp[col] * kLog2E;
      const float weight = fast_exp2(fmaf(scores.values[n][e], scale, -shift));
      const float keep = !kDropout ? 1 : mask.keeps(n, e) ? p.boost : 0;
      scores.values[n][e] = weight * keep;
      slopes.values[n][e] = weight * fmaf(slopes.values[n][e], keep, -buffer.delta[col]);
    });
    dv.add_weighted(scores, buffer.second);
    dk.add_weighted(slopes, buffer.first);
  });
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    dk.store(p, share, p.dk, own, p.keys, half, p.scale);
    dv.store(p, share, p.dv, own, p.keys, half, 1);
  }
}

template <int kDepth, bool kDropout>
void prepare_variant(LaunchList& list, const Attending& p, Routine routine) {
  const auto add = [&](void (*kernel)(Attending), int rows, int warps) {
    launch(list, kernel, p.all_heads * divide_up(rows, warps * kStripRows), 32 * warps, p,
           routine == Routine::key_gradient ? sizeof(KeyBoard<kDepth>) : 2 * sizeof(Tiles<kDepth>));
  };
  if (routine == Routine::own) return add(attend<kDepth, kDropout>, p.queries, kForwardWarps);
  if (routine == Routine::query_gradient)
    return add(query_gradient<kDepth, kDropout>, p.queries, kGradientWarps);
  add(key_gradient<kDepth, kDropout>, p.keys, kGradientWarps);
}

}  // namespace

void prepare_tensor_attention(LaunchList& list, const Step& step) {
  const Attending p = attending_of(list, step);
  const auto variant =
      p.depth <= 64 ? (p.least_kept > 0 ? prepare_variant<64, true> : prepare_variant<64, false>)
                    : (p.least_kept > 0 ? prepare_variant<128, true> : prepare_variant<128, false>);
  variant(list, p, step.routine);
}

}  // namespace weft::kernels::cuda
