// The sparse operand is dy. A panel is a piece of one row of the window, since that is contiguous
// in x.
#include "kernels/cpu/sparse_convolution.h"

#include "kernels/cpu/sparse_product.h"

namespace weft::kernels::cpu {
namespace {

constexpr int64_t kRows = SparseProduct::kRows, kDepth = SparseProduct::kDepth;

// The panels' ranges of taps.
std::vector<Range> panels_of(const Geometry& g, const Loops& loops) {
  std::vector<Range> all;
  for (int64_t tap = 0; tap < g.taps; tap += g.window_width) {
    const Range row{tap, tap + g.window_width};
    for (int64_t i = 0; i < SparseProduct::panels(loops, row); ++i)
      all.push_back(SparseProduct::panel(loops, row, i));
  }
  return all;
}

// Copies `width` floats of each pixel's window, from `x` on. The windows of one output row lie at
// even distances, so they go together.
void copy_windows(const Geometry& g, const Loops& loops, const float* x, Range pixels,
                  int64_t width, float* to, int64_t stride) {
  for (int64_t pixel = pixels.begin, count = 0; pixel < pixels.end; pixel += count) {
    count = std::min(g.out_cols - pixel % g.out_cols, pixels.end - pixel);
    int64_t window = 0;
    g.find_windows(pixel, 1, &window);
    loops.copy(to + (pixel - pixels.begin) * stride, stride, x + window, g.col_step, count, width);
  }
}

}  // namespace

// Adds each row of dy[pixels, f] w[taps, f]^T to its window of dx.
Task sparse_input_gradient(const Geometry& g, const Loops& loops, const float* dy, const float* w,
                           float* dx) {
  const std::vector<Range> panels = panels_of(g, loops);
  const auto add_block = [=, &loops](Range pixels, Range filters, float* space) {
    const SparseProduct product(loops, space, dy + pixels.begin * g.filters + filters.begin,
                                g.filters, 1, pixels.size(), filters.size());
    int64_t windows[kRows];
    g.find_windows(pixels.begin, pixels.size(), windows);
    for (const Range taps : panels) {
      const auto pack = [&](Range slab, float* to, int64_t stride) {
        loops.transpose(to, stride, w + taps.begin * g.filters + filters.begin + slab.begin,
                        g.filters, taps.size(), slab.size());
        return SparseProduct::Fetches();
      };
      float* corner = dx + g.tap_offsets[taps.begin];
      product.multiply({.c = corner, .rows = windows, .columns = taps.size(), .addend = corner},
                       pack);
    }
  };
  const auto run = [=, &loops](const Worker& worker) {
    const Range images = share(g.images, worker);
    const int64_t area = g.out_rows * g.out_cols, end = images.end * area;
    // Images are cleared just before their first use, so that they are still in the cache.
    for (int64_t pixel = images.begin * area, cleared = images.begin; pixel < end; pixel += kRows) {
      const Range pixels = piece(pixel, kRows, end);
      const int64_t reached = divide_up(pixels.end, area);
      loops.fill(dx + cleared * g.x_image, 0, (reached - cleared) * g.x_image);
      cleared = reached;
      for (int64_t filter = 0; filter < g.filters; filter += kDepth) {
        add_block(pixels, piece(filter, kDepth, g.filters), worker.space);
      }
    }
  };
  return {.space = SparseProduct::space(loops, g.pixels, g.filters), .run = run};
}

// Sums dy[pixels, f]^T windows[pixels, taps], and transposes that at the end.
Task sparse_filter_gradient(const Geometry& g, const Loops& loops, const float* x,
                            const float* dy) {
  const std::vector<Range> panels = panels_of(g, loops);
  const std::vector<int64_t> rows = multiples(g.taps, kRows);
  const int64_t size = round_up(g.taps * g.filters, kLine);
  const auto add_block = [=, &loops](Range filters, Range pixels, float* sums, float* space) {
    const SparseProduct product(loops, space, dy + pixels.begin * g.filters + filters.begin, 1,
                                g.filters, filters.size(), pixels.size());
    for (const Range taps : panels) {
      const auto pack = [&](Range slab, float* to, int64_t stride) {
        copy_windows(g, loops, x + g.tap_offsets[taps.begin],
                     {pixels.begin + slab.begin, pixels.begin + slab.end}, taps.size(), to, stride);
        return SparseProduct::Fetches();
      };
      float* corner = sums + filters.begin * g.taps + taps.begin;
      product.multiply({.c = corner, .rows = rows.data(), .columns = taps.size(), .addend = corner},
                       pack);
    }
  };
  const auto run = [=, &loops](const Worker& worker) {
    float* sums = worker.space + size;
    loops.fill(sums, 0, size);
    const Range mine = share(g.pixels, worker);
    for (int64_t pixel = mine.begin; pixel < mine.end; pixel += kDepth) {
      for (int64_t filter = 0; filter < g.filters; filter += kRows) {
        add_block(piece(filter, kRows, g.filters), piece(pixel, kDepth, mine.end), sums,
                  sums + size);
      }
    }
    loops.transpose(worker.space, g.filters, sums, g.taps, g.filters, g.taps);
  };
  return {.space = 2 * size + SparseProduct::space(loops, g.filters, g.pixels), .run = run};
}

}  // namespace weft::kernels::cpu
