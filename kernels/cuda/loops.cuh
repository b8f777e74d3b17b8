// The loops of the generated kernels. NVRTC compiles them around a `Formula`, which source.cpp
// writes: evaluate() reads the inputs at a cursor and store() writes the results there.
#pragma once

#include "kernels/cuda/functions.cuh"

namespace weft::kernels::cuda {

template <class Formula>
struct NestArguments {
  Nest nest;
  Operand operands[Formula::kViews];
  Index literals[Formula::kLiterals];
};

template <class Formula>
struct SegmentArguments {
  SegmentsHead head;
  Index literals[Formula::kLiterals];
  struct Segment {
    SegmentHead head;
    Index addresses[Formula::kViews];
  } segments[Formula::kSegments];
};

// Where a pack lies in each view.
template <int kViews>
struct Cursor {
  Index address[kViews];
  Index step[kViews];  // Between the pack's elements, in the units of `address`.
  int count;           // Zero or less for a pack past the end.
  bool aligned;

  template <class T>
  __device__ __forceinline__ T one(int view) const {
    return *reinterpret_cast<const T*>(address[view]);
  }
  template <class T>
  __device__ __forceinline__ void load(int view, Pack& x) const {
    load_pack(reinterpret_cast<const T*>(address[view]), in_elements<T>(view), count, aligned, x);
  }
  template <class T>
  __device__ __forceinline__ void store(int view, const Pack& x) const {
    store_pack(reinterpret_cast<T*>(address[view]), in_elements<T>(view), count, aligned, x);
  }
  template <class T>
  __device__ __forceinline__ Index in_elements(int view) const {
    return step[view] >> (sizeof(T) / 2);
  }

  // Notes how much of pack number `pack` lies within `length`, and returns its first element.
  __device__ __forceinline__ Index enter(Index pack, Index length, int lanes) {
    const Index lane = pack & (lanes - 1);
    const Index first = (pack - lane) * kPack + lane;
    const Index left = (length - first + lanes - 1) >> (__ffs(lanes) - 1);
    count = static_cast<int>(smaller<Index>(left, kPack));
    return first;
  }
};

template <class Formula>
__device__ __forceinline__ Cursor<Formula::kViews> origin(const NestArguments<Formula>& arguments) {
  Cursor<Formula::kViews> at;
#pragma unroll
  for (int v = 0; v < Formula::kViews; ++v) {
    at.address[v] = arguments.operands[v].address;
    at.step[v] = arguments.operands[v].strides[arguments.nest.inner] * arguments.nest.lanes;
  }
  at.count = 0;
  at.aligned = arguments.nest.aligned != 0;
  return at;
}

// Moves the cursor to iteration `index` of loops [begin, end).
template <class Formula>
__device__ __forceinline__ void move(Cursor<Formula::kViews>& at,
                                     const NestArguments<Formula>& arguments, int begin, int end,
                                     Index index) {
  const Nest& nest = arguments.nest;
#pragma unroll 1
  for (int d = end - 1; d >= begin; --d) {
    Index i = d == begin ? index : split(index, nest.extents[d]);
    if (d == nest.inner) i = at.enter(i, nest.length, static_cast<int>(nest.lanes));
#pragma unroll
    for (int v = 0; v < Formula::kViews; ++v) at.address[v] += i * arguments.operands[v].strides[d];
  }
}

template <class Formula>
__device__ __forceinline__ void map_at(const Cursor<Formula::kViews>& at, const Index* literals) {
  if (at.count <= 0) return;
  Pack results[Formula::kResults];
  Formula::evaluate(at, literals, results);
  Formula::store(at, results);
}

template <class Formula, class Total>
__device__ __forceinline__ void add_at(const Cursor<Formula::kViews>& at, const Index* literals,
                                       Total& total) {
  if (at.count <= 0) return;
  Pack results[1];
  Formula::evaluate(at, literals, results);
#pragma unroll
  for (int j = 0; j < kPack; ++j) results[0][j] = j < at.count ? results[0][j] : Total::nothing();
  total.add(results[0]);
}

// Reduces the first kCount values over a team, whose members are `distance` threads apart, in a
// fixed order. Member 0 ends with the results.
template <class Total, int kCount>
__device__ __forceinline__ void combine(Pack& values, int member, int team, int distance) {
  __shared__ float board[kCount][kBlockThreads];
  for (int left = team; left > 1;) {
    const int next = (left + kPack - 1) / kPack;
#pragma unroll
    for (int j = 0; j < kCount; ++j) board[j][threadIdx.x] = values[j];
    __syncthreads();
    if (member < next) {
#pragma unroll
      for (int j = 0; j < kCount; ++j) {
        Pack x;
#pragma unroll
        for (int i = 0; i < kPack; ++i) {
          x[i] = member + i * next < left ? board[j][threadIdx.x + i * next * distance]
                                          : Total::nothing();
        }
        Total total;
        total.add(x);
        values[j] = total.result();
      }
    }
    __syncthreads();
    left = next;
  }
}

template <class Formula>
__device__ __forceinline__ void map_nest(const NestArguments<Formula>& arguments) {
  if (thread_in_grid() >= arguments.nest.kept_count) return;
  auto at = origin(arguments);
  move(at, arguments, 0, static_cast<int>(arguments.nest.rank), thread_in_grid());
  map_at<Formula>(at, arguments.literals);
}

// With kAcross the packs lie along a kept loop, and each thread has a pack of results.
template <class Formula, class Total, bool kAcross>
__device__ __forceinline__ void reduce_nest(const NestArguments<Formula>& arguments) {
  constexpr int kCount = kAcross ? kPack : 1;
  const Nest& nest = arguments.nest;
  const int kept = static_cast<int>(nest.kept);
  const int team = static_cast<int>(nest.team);
  const int teams = kBlockThreads / team;
  const int thread = static_cast<int>(threadIdx.x);
  const int member = kAcross ? thread / teams : thread % team;
  const Index result =
      static_cast<Index>(blockIdx.x) * teams + (kAcross ? thread % teams : thread / team);
  const bool real = result < nest.kept_count;

  auto home = origin(arguments);
  Total totals[kCount];
  if (real) {
    move(home, arguments, 0, kept, result);
    for (Index i = blockIdx.y * team + member; i < nest.rest_count; i += gridDim.y * team) {
      auto at = home;
      move(at, arguments, kept, static_cast<int>(nest.rank), i);
      if constexpr (!kAcross) {
        add_at<Formula>(at, arguments.literals, totals[0]);
      } else if (at.count > 0) {
        Pack results[1];
        Formula::evaluate(at, arguments.literals, results);
#pragma unroll
        for (int j = 0; j < kCount; ++j) {
          const float x[1] = {results[0][j]};
          totals[j].add(x);
        }
      }
    }
  }
  Pack results[1] = {};
#pragma unroll
  for (int j = 0; j < kCount; ++j) results[0][j] = totals[j].result();
  combine<Total, kCount>(results[0], member, team, kAcross ? teams : 1);
  if (!real || member != 0) return;
  if (!kAcross) home.count = 1;
  home.address[Formula::kViews - 1] += blockIdx.y * nest.split_step;
  Formula::store(home, results);
}

// Calls visit(cursor) for each of this thread's packs of its block's segment.
template <class Formula, class Visit>
__device__ __forceinline__ void visit_segment(const SegmentArguments<Formula>& arguments,
                                              Visit visit) {
  int low = 0;
  for (int high = static_cast<int>(arguments.head.count); high - low > 1;) {
    const int middle = (low + high) / 2;
    (arguments.segments[middle].head.first_block <= blockIdx.x ? low : high) = middle;
  }
  const auto& segment = arguments.segments[low];
  const Index rounds = arguments.head.rounds;
  const int lanes = segment.head.aligned != 0 ? 1 : 32;
  for (Index round = 0; round < rounds; ++round) {
    const Index turn = (blockIdx.x - segment.head.first_block) * rounds + round;
    Cursor<Formula::kViews> at;
    at.aligned = lanes == 1;
    const Index first = at.enter(turn * kBlockThreads + threadIdx.x, segment.head.length, lanes);
#pragma unroll
    for (int v = 0; v < Formula::kViews; ++v) {
      at.address[v] = segment.addresses[v] + first * Formula::stride(v);
      at.step[v] = lanes * Formula::stride(v);
    }
    visit(at);
  }
}

template <class Formula>
__device__ __forceinline__ void map_segments(const SegmentArguments<Formula>& arguments) {
  visit_segment(arguments, [&](const auto& at) { map_at<Formula>(at, arguments.literals); });
}

template <class Formula, class Total>
__device__ __forceinline__ void reduce_segments(const SegmentArguments<Formula>& arguments) {
  Total total;
  visit_segment(arguments, [&](const auto& at) { add_at<Formula>(at, arguments.literals, total); });
  Pack results = {total.result()};
  combine<Total, 1>(results, static_cast<int>(threadIdx.x), kBlockThreads, 1);
  if (threadIdx.x == 0) reinterpret_cast<float*>(arguments.head.partials)[blockIdx.x] = results[0];
}

}  // namespace weft::kernels::cuda
