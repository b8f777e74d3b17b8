// Pooling and its gradients, with a thread for each element of the result.

#include "kernels/cuda/shares.cuh"
#include "kernels/cuda/steps/rows.h"
#include "kernels/cuda/windows.cuh"

namespace weft::kernels::cuda {
namespace {

struct Pooling {
  Windows windows;
  Array x, y;
  int* which;  // Null for a mean.
  Index count;
  PoolSums layout;  // This and the rest are for a gradient that sums its channels.
  float *shares, *sums;
};

__global__ void pool_forward(const Pooling p) {
  const Index index = thread_in_grid();
  if (index >= p.count) return;
  const Axis& rows = p.windows.rows;
  const Axis& cols = p.windows.cols;
  const Index channels = p.windows.channels;
  const Site site = site_of(index, rows.outputs, cols.outputs, channels);
  const Index top = rows.start(site.row), left = cols.start(site.col);
  const Index bottom = smaller(top + rows.sweep.size, rows.inputs);
  const Index right = smaller(left + cols.sweep.size, cols.inputs);
  float sum = 0;
  float best = -infinity();
  Index which = -1;
  for (Index row = top < 0 ? 0 : top; row < bottom; ++row) {
    for (Index col = left < 0 ? 0 : left; col < right; ++col) {
      const float x =
          p.x.get(((site.image * rows.inputs + row) * cols.inputs + col) * channels + site.channel);
      const bool wins = (which < 0) | (x > best) | ((x != x) & (best == best));
      sum += x;
      best = wins ? x : best;
      which = wins ? (row - top) * cols.sweep.size + col - left : which;
    }
  }
  if (p.which == nullptr) {
    return p.y.set(index, sum / static_cast<float>(rows.sweep.size * cols.sweep.size));
  }
  p.y.set(index, best);
  p.which[index] = which < 0 ? 0 : static_cast<int>(which);
}

// Writes one element of dx, and returns it.
__device__ __forceinline__ float unpool(const Pooling& p, Index index) {
  const Axis& rows = p.windows.rows;
  const Axis& cols = p.windows.cols;
  const Index channels = p.windows.channels;
  const Site site = site_of(index, rows.inputs, cols.inputs, channels);
  const Index first_col = cols.first(site.col), end_col = cols.end(site.col);
  float sum = 0;
  for (Index row = rows.first(site.row), end = rows.end(site.row); row < end; ++row) {
    for (Index col = first_col; col < end_col; ++col) {
      const Index at =
          ((site.image * rows.outputs + row) * cols.outputs + col) * channels + site.channel;
      const Index tap = (site.row - rows.start(row)) * cols.sweep.size + site.col - cols.start(col);
      if (p.which == nullptr || p.which[at] == tap) sum += p.y.get(at);
    }
  }
  if (p.which == nullptr) sum /= static_cast<float>(rows.sweep.size * cols.sweep.size);
  p.x.set(index, sum);
  return sum;
}

__global__ void pool_gradient(const Pooling p) {
  if (thread_in_grid() < p.count) unpool(p, thread_in_grid());
}

// Here a thread stays with one channel, and takes several pixels.
__global__ void pool_gradient_with_sums(const Pooling p) {
  __shared__ float board[kBlockThreads];
  const int width = static_cast<int>(p.layout.channels), lanes = kBlockThreads / width;
  const int splits = static_cast<int>(p.layout.splits), thread = static_cast<int>(threadIdx.x);
  const int tile = static_cast<int>(blockIdx.x) / splits,
            mine = static_cast<int>(blockIdx.x) % splits;
  const Index channels = p.windows.channels, channel = tile * width + thread % width;
  const Index end = thread / width < lanes && channel < channels ? p.count : 0;
  float sum = 0;
  for (Index index = (mine * lanes + thread / width) * channels + channel; index < end;
       index += splits * lanes * channels) {
    sum += unpool(p, index);
  }
  board[thread] = sum;
  __syncthreads();
  float* shares = p.shares + tile * splits * width;
  if (thread < width) {
    for (int lane = 1; lane < lanes; ++lane) sum += board[lane * width + thread];
    shares[mine * width + thread] = sum;
  }
  if (join_shares<Sum>(shares, width, splits, mine, tile) && thread < width && channel < channels)
    p.sums[channel] = __ldcg(shares + thread);
}

}  // namespace

void prepare_pool(LaunchList& list, const Step& step) {
  const Call& call = step.call;
  const auto& pool = std::get<Pool>(call.kernel);
  const bool forward = pool.pass == Pool::Pass::max || pool.pass == Pool::Pass::mean;
  const View& x = forward ? call.inputs[0] : call.outputs[0];
  const View& y = forward ? call.outputs[0] : call.inputs[0];
  Pooling p{windows_of(pool.rows, pool.cols, x.extents, y.extents), array_of(list, x),
            array_of(list, y), nullptr, call.outputs[0].elements()};
  if (pool.pass == Pool::Pass::max) p.which = pointer_to<int>(list, call.outputs[1]);
  if (pool.pass == Pool::Pass::max_gradient) p.which = pointer_to<int>(list, call.inputs[1]);
  if (!pool.sums) return launch_each(list, forward ? pool_forward : pool_gradient, p.count, p);
  p.layout = pool_sums_of(x);
  p.shares = pointer_to<float>(list, step.workspace);
  p.sums = pointer_to<float>(list, call.outputs[1]);
  launch(list, pool_gradient_with_sums, p.layout.tiles * p.layout.splits, kBlockThreads, p);
}

}  // namespace weft::kernels::cuda
