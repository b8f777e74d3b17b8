// Layer norm and its gradient, each in one pass over memory. NVRTC compiles this file.
#pragma once

#include "kernels/cuda/team.cuh"

namespace weft::kernels::cuda {

// A team past the last row repeats it and stores nothing, since it must come to every barrier.
template <class Rows>
__device__ __forceinline__ void layer_norm(const RowArguments& arguments) {
  using Own = Team<Rows>;
  const Index wanted = static_cast<Index>(blockIdx.x) * Rows::kTeams + Own::number();
  const Index row = smaller(wanted, arguments.rows - 1);
  Line<Rows, typename Rows::In0> line;
  line.fetch(arguments.inputs[0], row);

  Sum sum;
  for_each_turn<Rows>([&](int turn) {
    Pack x;
    line.get(turn, x);
    sum.add(x);
  });
  float total[1] = {sum.result()}, squares[1] = {};
  Own::template combine<false>(total, 0);
  const float mean = total[0] * (1.0F / Rows::kWidth);
  for_each_turn<Rows>([&](int turn) {
    Pack x;
    line.get(turn, x);
#pragma unroll
    for (int j = 0; j < kPack; ++j) {
      const float centered = j < Own::count(turn) ? x[j] - mean : 0;
      squares[0] = fmaf(centered, centered, squares[0]);
    }
  });
  Own::template combine<false>(squares, 1);
  const float epsilon = __uint_as_float(static_cast<unsigned>(arguments.epsilon));
  const float scale = 1 / sqrtf(fmaf(squares[0], 1.0F / Rows::kWidth, epsilon));
  if (wanted != row) return;

  for_each_turn<Rows>([&](int turn) {
    Pack x, gain, bias;
    line.get(turn, x);
    Own::read(global<const typename Rows::In1>(arguments.inputs[1]), turn, gain);
    Own::read(global<const typename Rows::In2>(arguments.inputs[2]), turn, bias);
#pragma unroll
    for (int j = 0; j < kPack; ++j) x[j] = fmaf((x[j] - mean) * scale, gain[j], bias[j]);
    Own::write(global<typename Rows::Out0>(arguments.outputs[0]) + row * Rows::kWidth, turn, x);
  });
  if (Own::member() != 0) return;
  global<float>(arguments.outputs[1])[row] = mean;
  global<float>(arguments.outputs[2])[row] = scale;
}

// A block's sums down the columns: those for dgain, for dbias, and of dx if they are wanted. They
// grow in registers where rows are held, and otherwise in the block's share.
template <class Rows>
class ColumnSums {
 public:
  static constexpr int kCount = Rows::kOutputs - 1;
  using Packs = Pack[kCount];

  explicit __device__ __forceinline__ ColumnSums(const RowArguments& arguments)
      : shares_(global<float>(arguments.shares)), mine_(shares_ + blockIdx.x * kFloats) {
    const Packs zeros = {};
    if (!Rows::kHeld) for_each_turn<Rows>([&](int turn) { save(mine_, turn, zeros); });
  }

  // Calls add(sums) with those of this thread's pack.
  template <class Add>
  __device__ __forceinline__ void update(int turn, Add add) {
    if constexpr (Rows::kHeld) return add(held_[turn]);
    if (Own::count(turn) <= 0) return;
    Packs sums;
#pragma unroll
    for (int s = 0; s < kCount; ++s) load_aligned(mine_ + s * kPitch + Own::first(turn), sums[s]);
    add(sums);
    save(mine_, turn, sums);
  }

  __device__ __forceinline__ void finish(const RowArguments& arguments) {
    if constexpr (Rows::kTeams > 1) {
      __shared__ Four<float> board[Rows::kTeams][kFloats / 4];
      for_each_turn<Rows>(
          [&](int turn) { save(board[Own::number()][0].element, turn, held_[turn]); });
      __syncthreads();
      for (int i = threadIdx.x; i < kFloats; i += blockDim.x) {
        float sum = 0;
#pragma unroll
        for (const auto& of_team : board) sum += of_team[i / 4].element[i % 4];
        mine_[i] = sum;
      }
    } else if constexpr (Rows::kHeld) {
      for_each_turn<Rows>([&](int turn) { save(mine_, turn, held_[turn]); });
    }
    if (!join_shares<Sum>(shares_, kFloats, gridDim.x, blockIdx.x, 0)) return;
    for (int col = threadIdx.x; col < Rows::kWidth; col += blockDim.x) {
      const auto sum = [&](int s) { return __ldcg(shares_ + s * kPitch + col); };
      put(global<typename Rows::Out1>(arguments.outputs[1]) + col, sum(0));
      put(global<typename Rows::Out2>(arguments.outputs[2]) + col, sum(1));
      if (kCount > 2) global<float>(arguments.outputs[3])[col] = sum(2);
    }
  }

 private:
  using Own = Team<Rows>;
  static constexpr int kPitch = (Rows::kWidth + kPack - 1) / kPack * kPack;
  static constexpr int kFloats = kCount * kPitch;

  static __device__ __forceinline__ void save(float* to, int turn, const Packs& sums) {
    if (Own::count(turn) <= 0) return;
#pragma unroll
    for (int s = 0; s < kCount; ++s) store_aligned(to + s * kPitch + Own::first(turn), sums[s]);
  }

  float *shares_, *mine_;
  Packs held_[Rows::kHeld ? Rows::kTurns : 1] = {};
};

// One row's operands of the gradient.
template <class Rows>
struct GradientRow {
  static constexpr bool kAdds = Rows::kInputs > 5;

  __device__ __forceinline__ void fetch(const RowArguments& arguments, Index wanted) {
    real = wanted < arguments.rows;
    row = smaller(wanted, arguments.rows - 1);
    dy.fetch(arguments.inputs[0], row);
    x.fetch(arguments.inputs[1], row);
    if (kAdds) addend.fetch(arguments.inputs[5], row);
    mean = global<const float>(arguments.inputs[3])[row];
    scale = global<const float>(arguments.inputs[4])[row];
  }
  // A pack of dy, and of x as normalized.
  __device__ __forceinline__ void get(int turn, Pack& slope, Pack& normal) const {
    dy.get(turn, slope);
    x.get(turn, normal);
#pragma unroll
    for (float& element : normal) element = (element - mean) * scale;
  }

  Line<Rows, typename Rows::In0> dy;
  Line<Rows, typename Rows::In1> x;
  Line<Rows, typename Rows::In5, Rows::kTurns == 1> addend;
  float mean, scale;
  Index row;
  bool real;
};

// dx = scale * (g - mean(g) - normal * mean(g * normal)), where g = dy * gain.
template <class Rows>
__device__ __forceinline__ void layer_norm_gradient(const RowArguments& arguments) {
  using Own = Team<Rows>;
  constexpr int kAtOnce = Rows::kAtOnce, kBlockRows = Rows::kTeams * kAtOnce;
  Line<Rows, typename Rows::In2, Rows::kTurns == 1> gains;
  gains.fetch(arguments.inputs[2], 0);
  ColumnSums<Rows> columns(arguments);
  int parity = 0;
#pragma unroll 1
  for (Index first = blockIdx.x * kBlockRows; first < arguments.rows;
       first += gridDim.x * kBlockRows, parity ^= 1) {
    GradientRow<Rows> rows[kAtOnce];
#pragma unroll
    for (int r = 0; r < kAtOnce; ++r) rows[r].fetch(arguments, first + Own::number() * kAtOnce + r);

    float dots[2 * kAtOnce] = {};  // For each row, the sums of g and of g * normal.
    for_each_turn<Rows>([&](int turn) {
      Pack gain, dy, normal;
      gains.get(turn, gain);
#pragma unroll
      for (int r = 0; r < kAtOnce; ++r) {
        rows[r].get(turn, dy, normal);
#pragma unroll
        for (int j = 0; j < kPack; ++j) {
          dots[2 * r] += dy[j] * gain[j];
          dots[2 * r + 1] = fmaf(dy[j] * gain[j], normal[j], dots[2 * r + 1]);
        }
      }
    });
    Own::template combine<false>(dots, parity);

    for_each_turn<Rows>([&](int turn) {
      Pack gain;
      gains.get(turn, gain);
#pragma unroll
      for (int r = 0; r < kAtOnce; ++r) {
        const GradientRow<Rows>& own = rows[r];
        if (!own.real) continue;
        const float shift = dots[2 * r] * (1.0F / Rows::kWidth);
        const float stretch = dots[2 * r + 1] * (1.0F / Rows::kWidth);
        Pack dy, normal, dx = {};
        own.get(turn, dy, normal);
        if (own.kAdds) own.addend.get(turn, dx);
        columns.update(turn, [&](auto& sums) {
#pragma unroll
          for (int j = 0; j < kPack; ++j) {
            dx[j] = fmaf(own.scale, fmaf(-normal[j], stretch, fmaf(dy[j], gain[j], -shift)), dx[j]);
            sums[0][j] = fmaf(dy[j], normal[j], sums[0][j]);
            sums[1][j] += dy[j];
            if constexpr (Rows::kOutputs > 3) sums[2][j] += dx[j];
          }
        });
        Own::write(global<typename Rows::Out0>(arguments.outputs[0]) + own.row * Rows::kWidth, turn,
                   dx);
      }
    });
  }
  columns.finish(arguments);
}

}  // namespace weft::kernels::cuda
