// Convolution as a matrix product of windows [pixels, taps] and filters [taps, f], where a tap is a
// window's row, column and channel. The windows are read in place, through a Tile's two tables.
#include "kernels/cpu/product.h"

namespace weft::kernels::cpu {
namespace {

// Products take this many pixels, and this many taps, at a time.
constexpr int64_t kPixels = 96;
constexpr int64_t kTaps = 512;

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

Tasks forward(const Geometry& g, const Site& site, const float* x, const float* w,
              const float* bias, float* y) {
  const Loops& loops = site.processor.loops;
  const int64_t width = round_up(g.filters, loops.lanes), depth = even_piece(g.taps, kTaps);
  const auto run = [=, &loops](const Worker& worker) {
    loops.copy(worker.space, width, w, g.filters, g.taps, g.filters);
    const Range mine = share(g.pixels, worker, kLine);
    for (int64_t pixel = mine.begin; pixel < mine.end; pixel += kPixels) {
      const int64_t count = std::min(kPixels, mine.end - pixel);
      int64_t windows[kPixels];
      g.find_windows(pixel, count, windows);
      float* out = y + pixel * g.filters;
      for (int64_t tap = 0; tap == 0 || tap < g.taps; tap += depth) {
        multiply(loops,
                 {x, windows, g.tap_offsets.data() + tap, worker.space + tap * width, width, out,
                  g.filters, std::min(depth, g.taps - tap), g.filters, tap == 0 ? bias : nullptr,
                  tap == 0 ? nullptr : out},
                 count);
      }
    }
  };
  return {{g.workers(site, divide_up(g.pixels, kLine)), g.taps * width, run}};
}

// Multiplies a few pixels of dy by the transposed filters, and adds each row to its window of dx.
Tasks input_gradient(const Geometry& g, const Site& site, const float* dy, const float* w,
                     float* dx) {
  constexpr int64_t kFew = 24;
  const Loops& loops = site.processor.loops;
  const int64_t width = round_up(g.taps, kLine) | kLine;  // Odd in lines, to use all cache sets.
  const auto rows = multiples(g.filters, kFew), steps = multiples(1, g.filters);
  const auto run = [=, &loops](const Worker& worker) {
    float *filters = worker.space, *shares = filters + g.filters * width;
    loops.transpose(filters, width, w, g.filters, g.taps, g.filters);
    const Range images = share(g.images, worker);
    const int64_t area = g.out_rows * g.out_cols, end = images.end * area;
    int64_t cleared = images.begin;
    const auto clear_before = [&](int64_t image) {
      loops.fill(dx + cleared * g.x_image, 0, (image - cleared) * g.x_image);
      cleared = image;
    };
    for (int64_t pixel = images.begin * area; pixel < end; pixel += kFew) {
      const int64_t count = std::min(kFew, end - pixel);
      multiply(loops,
               {dy + pixel * g.filters, rows.data(), steps.data(), filters, width, shares, width,
                g.filters, g.taps},
               count);
      clear_before(divide_up(pixel + count, area));
      int64_t windows[kFew];
      g.find_windows(pixel, count, windows);
      for (int64_t i = 0; i < count; ++i) {
        loops.accumulate(dx + windows[i], g.x_row, shares + i * width, g.window_width,
                         g.window_rows, g.window_width);
      }
    }
    clear_before(images.end);
  };
  return {{g.workers(site, g.images), (g.filters + kFew) * width, run}};
}

// Each worker sums over its own pixels.
Tasks filter_gradient(const Geometry& g, const Site& site, const float* x, const float* dy,
                      float* dw) {
  const Loops& loops = site.processor.loops;
  const int64_t width = round_up(g.filters, loops.lanes), size = g.taps * g.filters;
  const int workers = g.workers(site, divide_up(g.pixels, kPixels));
  const auto run = [=, &loops](const Worker& worker) {
    float *slopes = worker.space, *sums = slopes + kPixels * width;
    loops.fill(sums, 0, size);
    const Range mine = share(g.pixels, worker);
    for (int64_t pixel = mine.begin; pixel < mine.end; pixel += kPixels) {
      const int64_t count = std::min(kPixels, mine.end - pixel);
      int64_t windows[kPixels];
      g.find_windows(pixel, count, windows);
      loops.copy(slopes, width, dy + pixel * g.filters, g.filters, count, g.filters);
      multiply(loops,
               {x, g.tap_offsets.data(), windows, slopes, width, sums, g.filters, count, g.filters,
                nullptr, sums},
               g.taps);
    }
  };
  return {{workers, kPixels * width + size, run},
          sum_of_spaces(site, workers, kPixels * width, dw, size)};
}

}  // namespace

Tasks tasks_of(const Convolution& convolution, const Call& call, const Site& site) {
  const View &first = call.inputs[0], &second = call.inputs[1], &output = call.outputs[0];
  const float *a = site.data(first), *b = site.data(second);
  if (convolution.pass == Convolution::Pass::forward) {
    const float* bias = convolution.bias ? site.data(call.inputs[2]) : nullptr;
    return forward({convolution, first.extents, output.extents}, site, a, b, bias,
                   site.data(output));
  }
  if (convolution.pass == Convolution::Pass::input_gradient) {
    return input_gradient({convolution, output.extents, first.extents}, site, a, b,
                          site.data(output));
  }
  return filter_gradient({convolution, first.extents, second.extents}, site, a, b,
                         site.data(output));
}

}  // namespace weft::kernels::cpu
