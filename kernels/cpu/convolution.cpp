// Convolution as a matrix product of windows [pixels, taps] and filters [taps, f]. The windows are
// read in place, through a Tile's two tables.
#include "kernels/cpu/sparse_convolution.h"
#include "kernels/cpu/sparse_product.h"
#include "kernels/cpu/sparsity.h"
#include "kernels/cpu/staging.h"
#include "kernels/cpu/winograd.h"

namespace weft::kernels::cpu {
namespace {

// Products take this many pixels, and this many taps, at a time.
constexpr int64_t kPixels = 96;
constexpr int64_t kTaps = 512;

Task forward(const Geometry& g, const Site& site, const float* x, const float* w, const float* bias,
             float* y) {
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
  return {g.workers(site, divide_up(g.pixels, kLine)), g.taps * width, run};
}

// Multiplies a few pixels of dy by the transposed filters, and adds each row to its window of dx.
Task input_gradient(const Geometry& g, const Site& site, const float* dy, const float* w,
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
  return {g.workers(site, g.images), (g.filters + kFew) * width, run};
}

// Each worker sums over its own pixels, into the start of its space.
Task filter_gradient(const Geometry& g, const Site& site, const float* x, const float* dy) {
  const Loops& loops = site.processor.loops;
  const int64_t width = round_up(g.filters, loops.lanes), size = g.taps * g.filters;
  const auto run = [=, &loops](const Worker& worker) {
    float *sums = worker.space, *slopes = sums + round_up(size, kLine);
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
  return {g.workers(site, divide_up(g.pixels, kPixels)), round_up(size, kLine) + kPixels * width,
          run};
}

}  // namespace

Tasks tasks_of(const Convolution& convolution, const Call& call, const Site& site) {
  if (suits_winograd(call)) return winograd_tasks(convolution, call, site);
  const View &first = call.inputs[0], &second = call.inputs[1], &output = call.outputs[0];
  const float *a = site.data(first), *b = site.data(second);
  float* result = site.data(output);
  const Loops& loops = site.processor.loops;
  if (convolution.pass == Convolution::Pass::forward) {
    const float* bias = convolution.bias ? site.data(call.inputs[2]) : nullptr;
    return {forward({convolution, first.extents, output.extents}, site, a, b, bias, result)};
  }
  const View* dy = skippable_operand(call);
  if (convolution.pass == Convolution::Pass::input_gradient) {
    const Geometry g(convolution, output.extents, first.extents);
    const Task dense = input_gradient(g, site, a, b, result);
    if (dy == nullptr) return {dense};
    return {skipping_zeros(site, *dy, sparse_input_gradient(g, loops, a, b, result), dense)};
  }
  const Geometry g(convolution, first.extents, second.extents);
  Task sums = filter_gradient(g, site, a, b);
  if (dy != nullptr) sums = skipping_zeros(site, *dy, sparse_filter_gradient(g, loops, a, b), sums);
  return {sums, sum_of_spaces(site, sums.workers, 0, result, g.taps * g.filters)};
}

}  // namespace weft::kernels::cpu
