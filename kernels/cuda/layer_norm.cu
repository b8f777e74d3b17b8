// Layer norm and its gradient. A warp takes a row, and reads it again from the cache for each pass.

#include "kernels/cuda/launch.cuh"

namespace weft::kernels::cuda {
namespace {

constexpr int kWarps = kBlockThreads / 32;
constexpr int kWarpSpan = 32 * kPack;

struct Norm {
  Array x, gain, bias, y;
  float *mean, *scale;
  Index rows, width;
  float epsilon;
};

__global__ void normalize(const Norm p) {
  const Index row = thread_in_grid() / 32;
  const Index width = row < p.rows ? p.width : 0;
  const Index start = row * p.width;
  const int first = static_cast<int>(threadIdx.x % 32) * kPack;
  Pack x;
  float sum = 0;
  for (Index i = first; i < width; i += kWarpSpan) {
    p.x.load(start + i, width - i, x);
    sum += ((x[0] + x[1]) + (x[2] + x[3])) + ((x[4] + x[5]) + (x[6] + x[7]));
  }
  const float mean = lanes_sum<32>(sum) / static_cast<float>(p.width);
  float squares = 0;
  for (Index i = first; i < width; i += kWarpSpan) {
    p.x.load(start + i, width - i, x);
    const int count = static_cast<int>(smaller<Index>(width - i, kPack));
#pragma unroll
    for (int j = 0; j < kPack; ++j) squares += j < count ? (x[j] - mean) * (x[j] - mean) : 0;
  }
  const float scale = 1 / sqrtf(lanes_sum<32>(squares) / static_cast<float>(p.width) + p.epsilon);
  for (Index i = first; i < width; i += kWarpSpan) {
    Pack gain, bias;
    p.x.load(start + i, width - i, x);
    p.gain.load(i, width - i, gain);
    p.bias.load(i, width - i, bias);
#pragma unroll
    for (int j = 0; j < kPack; ++j) x[j] = (x[j] - mean) * scale * gain[j] + bias[j];
    p.y.store(start + i, width - i, x);
  }
  if (row < p.rows && first == 0) {
    p.mean[row] = mean;
    p.scale[row] = scale;
  }
}

struct NormGradient {
  Array dy, x, gain, dx, dgain, dbias;
  const float *mean, *scale;
  Array shares;  // [blocks, 2, width]
  Index rows, width, blocks;
  Index block_rows;  // A multiple of kWarps.

  // A pack of dy, and of x as normalized.
  __device__ __forceinline__ void load(Index row, Index i, Pack& slope, Pack& normal) const {
    dy.load(row * width + i, width - i, slope);
    x.load(row * width + i, width - i, normal);
    const float row_mean = mean[row], row_scale = scale[row];
#pragma unroll
    for (float& element : normal) element = (element - row_mean) * row_scale;
  }
};

__device__ __forceinline__ void input_gradient(const NormGradient& p, Index row) {
  const Index width = row < p.rows ? p.width : 0;
  const int first = static_cast<int>(threadIdx.x % 32) * kPack;
  Pack dy, normal, gain;
  float along_ones = 0, along_normal = 0;
  for (Index i = first; i < width; i += kWarpSpan) {
    p.load(row, i, dy, normal);
    p.gain.load(i, width - i, gain);
#pragma unroll
    for (int j = 0; j < kPack; ++j) {
      along_ones += dy[j] * gain[j];
      along_normal += dy[j] * gain[j] * normal[j];
    }
  }
  along_ones = lanes_sum<32>(along_ones) / static_cast<float>(p.width);
  along_normal = lanes_sum<32>(along_normal) / static_cast<float>(p.width);
  for (Index i = first; i < width; i += kWarpSpan) {
    p.load(row, i, dy, normal);
    p.gain.load(i, width - i, gain);
    const float scale = p.scale[row];
#pragma unroll
    for (int j = 0; j < kPack; ++j) {
      dy[j] = scale * (dy[j] * gain[j] - along_ones - normal[j] * along_normal);
    }
    p.dx.store(row * width + i, width - i, dy);
  }
}

// Finds dx for a block's rows, and then their share of dgain and dbias while they are in the cache.
__global__ void norm_gradient(const NormGradient p) {
  const Index begin = blockIdx.x * p.block_rows;
  for (Index i = threadIdx.x / 32; i < p.block_rows; i += kWarps) input_gradient(p, begin + i);

  const Index end = smaller(begin + p.block_rows, p.rows);
  for (Index i = threadIdx.x * kPack; i < p.width; i += kBlockThreads * kPack) {
    Pack dgain = {}, dbias = {};
    for (Index row = begin; row < end; ++row) {
      Pack dy, normal;
      p.load(row, i, dy, normal);
#pragma unroll
      for (int j = 0; j < kPack; ++j) {
        dgain[j] += dy[j] * normal[j];
        dbias[j] += dy[j];
      }
    }
    p.shares.store(2 * blockIdx.x * p.width + i, p.width - i, dgain);
    p.shares.store((2 * blockIdx.x + 1) * p.width + i, p.width - i, dbias);
  }
}

// A block sums eight columns of the shares.
__global__ void sum_shares(const NormGradient p) {
  constexpr int kTeam = kBlockThreads / kPack;
  __shared__ float sums[kBlockThreads];
  const auto* shares = static_cast<const float*>(p.shares.data);
  const Index col = static_cast<Index>(blockIdx.x) * kPack + threadIdx.x % kPack;
  const Index blocks = col < 2 * p.width ? p.blocks : 0;
  float sum = 0;
#pragma unroll 8
  for (Index block = threadIdx.x / kPack; block < blocks; block += kTeam) {
    sum += shares[block * 2 * p.width + col];
  }
  sums[threadIdx.x] = sum;
  __syncthreads();
  if (threadIdx.x >= kPack || col >= 2 * p.width) return;
  for (int member = 1; member < kTeam; ++member) sum += sums[member * kPack + threadIdx.x];
  if (col < p.width) return p.dgain.set(col, sum);
  p.dbias.set(col - p.width, sum);
}

}  // namespace

void plan_kernel(Plan& plan, const Call& call, const LayerNorm& norm) {
  const std::vector<View>& in = call.inputs;
  const std::vector<View>& out = call.outputs;
  const Norm p{array_of(plan, in[0]),
               array_of(plan, in[1]),
               array_of(plan, in[2]),
               array_of(plan, out[0]),
               pointer_to<float>(plan, out[1]),
               pointer_to<float>(plan, out[2]),
               in[0].extents[0],
               in[0].extents[1],
               norm.epsilon};
  launch_each(plan, normalize, p.rows * 32, p);
}

void plan_kernel(Plan& plan, const Call& call, const LayerNormGradient& /*gradient*/) {
  const std::vector<View>& in = call.inputs;
  const std::vector<View>& out = call.outputs;
  Scratch scratch(call);
  const View shares = layer_norm_scratch(call, scratch);
  NormGradient p{array_of(plan, in[0]),
                 array_of(plan, in[1]),
                 array_of(plan, in[2]),
                 array_of(plan, out[0]),
                 array_of(plan, out[1]),
                 array_of(plan, out[2]),
                 pointer_to<float>(plan, in[3]),
                 pointer_to<float>(plan, in[4]),
                 array_of(plan, shares),
                 in[1].extents[0],
                 in[1].extents[1]};
  if (p.rows > 0) {
    p.block_rows = round_up(divide_up(p.rows, shares.extents[0]), kWarps);
    p.blocks = divide_up(p.rows, p.block_rows);
  }
  launch(plan, norm_gradient, p.blocks, kBlockThreads, p);
  launch(plan, sum_shares, divide_up(2 * p.width, kPack), kBlockThreads, p);
}

}  // namespace weft::kernels::cuda
