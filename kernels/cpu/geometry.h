// Where a convolution's windows lie in its input. A tap is a window's row, column and channel.
#pragma once

#include "kernels/cpu/kernels.h"

namespace weft::kernels::cpu {

struct Geometry {
  Geometry(const Convolution& convolution, const Extents& x, const Extents& y)
      : images(y[0]),
        out_rows(y[1]),
        out_cols(y[2]),
        pixels(images * out_rows * out_cols),
        filters(y[3]),
        window_rows(convolution.rows.size),
        window_width(convolution.cols.size * x[3]),
        taps(window_rows * window_width),
        x_row(x[2] * x[3]),
        x_image(x[1] * x_row),
        row_step(convolution.rows.stride * x_row),
        col_step(convolution.cols.stride * x[3]) {
    for (int64_t tap = 0; tap < taps; ++tap) {
      tap_offsets.push_back(tap / window_width * x_row + tap % window_width);
    }
  }

  // Where in x the windows of `count` output pixels start.
  void find_windows(int64_t pixel, int64_t count, int64_t* offsets) const {
    int64_t col = pixel % out_cols, row = pixel / out_cols % out_rows;
    int64_t image = pixel / out_cols / out_rows;
    for (int64_t i = 0; i < count; col = 0) {
      const int64_t start = image * x_image + row * row_step,
                    end = std::min(out_cols, col + count - i);
      for (; col < end; ++col) offsets[i++] = start + col * col_step;
      if (++row == out_rows) row = 0, ++image;
    }
  }

  int workers(const Site& site, int64_t pieces) const {
    return workers_for(site, pieces, pixels * filters * (taps / kProductsPerElement + 1));
  }

  int64_t images, out_rows, out_cols, pixels, filters;
  int64_t window_rows, window_width, taps;
  int64_t x_row, x_image, row_step, col_step;
  std::vector<int64_t> tap_offsets;
};

}  // namespace weft::kernels::cpu
