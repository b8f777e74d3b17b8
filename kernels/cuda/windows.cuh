// The geometry that convolution and pooling share.
#pragma once

#include "kernels/cuda/launch.cuh"

namespace weft::kernels::cuda {

// A sweep along one axis, with the extents of x and y there.
struct Axis {
  Sweep sweep;
  Index inputs;
  Index outputs;

  __host__ __device__ Index start(Index output) const {
    return output * sweep.stride - sweep.padding;
  }
  // The outputs whose windows cover `input` are [first(input), end(input)).
  __host__ __device__ Index first(Index input) const { return starting_by(input - sweep.size); }
  __host__ __device__ Index end(Index input) const { return starting_by(input); }

 private:
  // How many windows start at `input` or before it.
  __host__ __device__ Index starting_by(Index input) const {
    const Index reach = input + sweep.padding;
    if (reach < 0) return 0;
    const Index count = (sweep.stride == 1 ? reach : reach / sweep.stride) + 1;
    return count < outputs ? count : outputs;
  }
};

struct Windows {
  Axis rows, cols;
  Index channels;  // Of x.
};

inline Windows windows_of(const Sweep& rows, const Sweep& cols, const Extents& x,
                          const Extents& y) {
  return {{rows, x[1], y[1]}, {cols, x[2], y[2]}, x[3]};
}

// An element of a dense tensor [n, rows, cols, channels].
struct Site {
  Index image, row, col, channel;
};

__device__ __forceinline__ Site site_of(Index index, Index rows, Index cols, Index channels) {
  Site site{index};
  site.channel = split(site.image, channels);
  site.col = split(site.image, cols);
  site.row = split(site.image, rows);
  return site;
}

}  // namespace weft::kernels::cuda
