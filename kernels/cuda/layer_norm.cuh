// Layer norm and its gradient, each in one pass over memory. Without Rows::kCentered they are RMS
// norm, whose views have neither a mean nor a bias among them. NVRTC compiles this file.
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

  float total[1] = {}, squares[1] = {};
  if constexpr (Rows::kCentered) {
    Sum sum;
    for_each_turn<Rows>([&](int turn) {
      Pack x;
      line.get(turn, x);
      sum.add(x);
    });
    total[0] = sum.result();
    Own::template combine<false>(total, 0);
  }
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
    Pack x, gain, bias = {};
    line.get(turn, x);
    Own::read(global<const typename Rows::In1>(arguments.inputs[1]), turn, gain);
    if (Rows::kCentered)
      Own::read(global<const typename Rows::In2>(arguments.inputs[2]), turn, bias);
#pragma unroll
    for (int j = 0; j < kPack; ++j) x[j] = fmaf((x[j] - mean) * scale, gain[j], bias[j]);
    Own::write(global<typename Rows::Out0>(arguments.outputs[0]) + row * Rows::kWidth, turn, x);
  });
  if (Own::member() != 0) return;
  if (Rows::kCentered) global<float>(arguments.outputs[1])[row] = mean;
  global<float>(arguments.outputs[Rows::kOutputs - 1])[row] = scale;
}

// A block's sums down the columns: of those for dgain, for dbias and of dx, the wanted ones. They
// grow in registers where rows are held, and otherwise in the block's share.
template <class Rows>
class ColumnSums {
 public:
  static constexpr int kCount = Rows::kOutputs - 1;
  using Packs = Pack[kCount];
  static constexpr int kOfParameters = Rows::kFrozen ? 0 : Rows::kCentered ? 2 : 1;

  explicit __device__ __forceinline__ ColumnSums(const RowArguments& arguments)
      : shares_(global<float>(arguments.shares)), mine_(shares_ + blockIdx.x * kFloats) {
    const Packs zeros = {};
    if (!Rows::kHeld) for_each_turn<Rows>([&](int turn) { save(mine_, turn, zeros); });
  }

  // For this thread's pack of one row.
  __device__ __forceinline__ void update(int turn, const Pack& dy, const Pack& normal,
                                         const Pack& dx) {
    const auto add = [&](Packs& sums) {
#pragma unroll
      for (int j = 0; j < kPack; ++j) {
        if constexpr (kOfParameters > 0) sums[0][j] = fmaf(dy[j], normal[j], sums[0][j]);
        if constexpr (kOfParameters > 1) sums[1][j] += dy[j];
        if constexpr (kCount > kOfParameters) sums[kCount - 1][j] += dx[j];
      }
    };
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
      if (kCount > 1) put(global<typename Rows::Out2>(arguments.outputs[2]) + col, sum(1));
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

// Takes its place where dx is the only result.
struct NoColumnSums {
  explicit __device__ __forceinline__ NoColumnSums(const RowArguments&) {}
  __device__ __forceinline__ void update(int, const Pack&, const Pack&, const Pack&) {}
  __device__ __forceinline__ void finish(const RowArguments&) {}
};

template <class Rows>
__device__ __forceinline__ auto column_sums_of(const RowArguments& arguments) {
  if constexpr (Rows::kOutputs > 1) {
    return ColumnSums<Rows>(arguments);
  } else {
    return NoColumnSums(arguments);
  }
}

// One row's operands of the gradient.
template <class Rows>
struct GradientRow {
  static constexpr int kScale = Rows::kCentered ? 4 : 3;  // Which input that is.
  static constexpr bool kAdds = Rows::kInputs > kScale + 1;

  __device__ __forceinline__ void fetch(const RowArguments& arguments, Index wanted) {
    real = wanted < arguments.rows;
    row = smaller(wanted, arguments.rows - 1);
    dy.fetch(arguments.inputs[0], row);
    x.fetch(arguments.inputs[1], row);
    if (kAdds) addend.fetch(arguments.inputs[kScale + 1], row);
    mean = Rows::kCentered ? global<const float>(arguments.inputs[3])[row] : 0;
    scale = global<const float>(arguments.inputs[kScale])[row];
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
  Line<Rows, typename Rows::In5, Rows::kTurns == 1> addend;  // In5 is the last input's type.
  float mean, scale;
  Index row;
  bool real;
};

// dx = scale * (g - mean(g) - normal * mean(g * normal)), where g = dy * gain. RMS norm has no
// mean(g).
template <class Rows>
__device__ __forceinline__ void layer_norm_gradient(const RowArguments& arguments) {
  using Own = Team<Rows>;
  constexpr int kAtOnce = Rows::kAtOnce, kBlockRows = Rows::kTeams * kAtOnce;
  constexpr int kDots = Rows::kCentered ? 2 : 1;
  Line<Rows, typename Rows::In2, Rows::kTurns == 1> gains;
  gains.fetch(arguments.inputs[2], 0);
  auto columns = column_sums_of<Rows>(arguments);
  int parity = 0;
#pragma unroll 1
  for (Index first = blockIdx.x * kBlockRows; first < arguments.rows;
       first += gridDim.x * kBlockRows, parity ^= 1) {
    GradientRow<Rows> rows[kAtOnce];
#pragma unroll
    for (int r = 0; r < kAtOnce; ++r) rows[r].fetch(arguments, first + Own::number() * kAtOnce + r);

    float dots[kDots * kAtOnce] = {};  // For each row, the sums of g * normal and of g.
    for_each_turn<Rows>([&](int turn) {
      Pack gain, dy, normal;
      gains.get(turn, gain);
#pragma unroll
      for (int r = 0; r < kAtOnce; ++r) {
        rows[r].get(turn, dy, normal);
#pragma unroll
        for (int j = 0; j < kPack; ++j) {
          dots[kDots * r] = fmaf(dy[j] * gain[j], normal[j], dots[kDots * r]);
          if constexpr (Rows::kCentered) dots[2 * r + 1] += dy[j] * gain[j];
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
        const float shift =
            Rows::kCentered ? dots[kDots * r + kDots - 1] * (1.0F / Rows::kWidth) : 0;
        const float stretch = dots[kDots * r] * (1.0F / Rows::kWidth);
        Pack dy, normal, dx = {};
        own.get(turn, dy, normal);
        if (own.kAdds) own.addend.get(turn, dx);
#pragma unroll
        for (int j = 0; j < kPack; ++j) {
          dx[j] = fmaf(own.scale, fmaf(-normal[j], stretch, fmaf(dy[j], gain[j], -shift)), dx[j]);
        }
        columns.update(turn, dy, normal, dx);
        Own::write(global<typename Rows::Out0>(arguments.outputs[0]) + own.row * Rows::kWidth, turn,
                   dx);
      }
    });
  }
  columns.finish(arguments);
}

}  // namespace weft::kernels::cuda
