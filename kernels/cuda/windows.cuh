// The geometry that convolution and pooling share.
#pragma once

#include "kernels/cuda/axis.h"
#include "kernels/cuda/launch.cuh"

namespace weft::kernels::cuda {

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
