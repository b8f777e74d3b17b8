// Softmax cross-entropy and its gradient. A team reads its row once to find the softmax's
// denominator, and once more, from the cache, to overwrite it. NVRTC compiles this file.
#pragma once

#include "kernels/cuda/team.cuh"

namespace weft::kernels::cuda {

// Calls visit(turn, pack) for each of this thread's packs, of which it loads four at a time.
template <class Rows, class T, class Visit>
__device__ __forceinline__ void stream_row(const T* row, Visit visit) {
  constexpr int kAtOnce = 4, kUnroll = Rows::kTurns <= 32 ? 8 : 1;
#pragma unroll kUnroll
  for (int first = 0; first < Rows::kTurns; first += kAtOnce) {
    Pack x[kAtOnce];
#pragma unroll
    for (int u = 0; u < kAtOnce; ++u) {
      if (first + u < Rows::kTurns) Team<Rows>::read(row, first + u, x[u]);
    }
#pragma unroll
    for (int u = 0; u < kAtOnce; ++u) {
      if (first + u < Rows::kTurns) visit(first + u, x[u]);
    }
  }
}

__device__ __forceinline__ float exp_of_gap(float x, float greatest) {
  return fast_exp2((x - greatest) * kLog2E);
}

// The compiler may take an element and a whole pack for different memory, since their types differ.
__device__ __forceinline__ void keep_order() { asm volatile("" ::: "memory"); }

template <class Rows>
__device__ __forceinline__ void cross_entropy(const RowArguments& arguments) {
  using Own = Team<Rows>;
  const Index wanted = static_cast<Index>(blockIdx.x) * Rows::kTeams + Own::number();
  const Index row = smaller(wanted, arguments.rows - 1);
  auto* logits = global<typename Rows::In0>(arguments.inputs[0]) + row * arguments.pitch;
  const int label = global<const int>(arguments.inputs[1])[row];
  const float weight = global<const float>(arguments.inputs[2])[row];

  // The total is of exp(logit - greatest), and is scaled down whenever the greatest grows.
  float greatest = -LogSumExp::kLargest, total[1] = {};
  stream_row<Rows>(logits, [&](int turn, Pack& x) {
    float next = greatest;
#pragma unroll
    for (int j = 0; j < kPack; ++j) {
      x[j] = j < Own::count(turn) ? x[j] : -infinity();
      next = fmaxf(next, x[j]);
    }
    total[0] *= exp_of_gap(greatest, next);
    greatest = next;
#pragma unroll
    for (const float logit : x) total[0] += exp_of_gap(logit, greatest);
  });
  float peak[1] = {greatest};
  Own::template combine<true>(peak, 0);
  total[0] *= exp_of_gap(greatest, peak[0]);
  Own::template combine<false>(total, 1);
  if (wanted != row) return;  // It repeated the last row, to come to every barrier.

  // The thread whose pack has the label reads that logit first, and mends its slope afterwards.
  const bool named = label >= 0 && label < Rows::kWidth;
  const bool owns = Own::member() == (named ? label / kPack % Rows::kTeam : 0);
  const float picked = owns && named ? widen(logits[label]) : 0;
  const float factor = weight / total[0];
  keep_order();
  stream_row<Rows>(logits, [&](int turn, Pack& x) {
#pragma unroll
    for (float& logit : x) logit = exp_of_gap(logit, peak[0]) * factor;
    Own::write(logits, turn, x);
  });
  if (!owns) return;
  keep_order();
  if (named) put(logits + label, exp_of_gap(picked, peak[0]) * factor - weight);
  global<float>(arguments.outputs[0])[row] = peak[0] + logf(total[0]) - picked;
}

}  // namespace weft::kernels::cuda
