#include "kernels/cpu/matrices.h"

namespace weft::kernels::cpu {
namespace {

// Workers that share rows both read them, and likewise columns.
Grid choose_grid(const Extents& output, int64_t panel, int64_t threads) {
  Grid best;
  int64_t least = INT64_MAX;
  for (int64_t batches = std::min(threads, output[0]); batches > 0; --batches) {
    for (int64_t rows = threads / batches; rows > 0; --rows) {
      const int64_t cols = std::min(threads / batches / rows, divide_up(output[2], panel));
      const int64_t m = round_up(divide_up(output[1], rows), kLine);
      const int64_t n = round_up(divide_up(output[2], cols), panel);
      const int64_t cost = divide_up(output[0], batches) * (m * n + kProductsPerElement * (m + n));
      if (cost > least) continue;
      least = cost;
      best = {batches, rows, cols};
    }
  }
  return best;
}

}  // namespace

Matrices::Matrices(const Gemm& gemm, const Call& call, const Site& site)
    : a(site, call.inputs[0]),
      b(site, call.inputs[1]),
      c(site, call.outputs[0]),
      bias(gemm.bias ? site.data(call.inputs[2]) : nullptr),
      addend(gemm.addend ? site.data(call.inputs.back()) : nullptr),
      relu(gemm.relu),
      output(call.outputs[0].extents),
      k(call.inputs[0].extents[2]),
      panel(site.processor.loops.best_vectors * site.processor.loops.lanes) {
  const int64_t work = call.outputs[0].elements() * (k / kProductsPerElement + 1);
  grid = choose_grid(output, panel, workers_for(site, work, work));
}

Rectangle Matrices::part_of(const Worker& worker) const {
  return {share(output[0], worker.index / grid.rows / grid.cols, grid.batches),
          share(output[1], worker.index / grid.cols % grid.rows, grid.rows, kLine),
          share(output[2], worker.index % grid.cols, grid.cols, panel)};
}

}  // namespace weft::kernels::cpu
