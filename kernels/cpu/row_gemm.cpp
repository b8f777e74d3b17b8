#include "kernels/cpu/row_gemm.h"

#include "kernels/cpu/kernels.h"
#include "kernels/cpu/matrices.h"

namespace weft::kernels::cpu {

// Each worker streams a stretch of b's rows in memory into sums of its own, which a second task
// adds up.
Tasks row_gemm(const Gemm& gemm, const Call& call, const Site& site) {
  const Loops& loops = site.processor.loops;
  const Matrices m(gemm, call, site);
  const View& b = call.inputs[1];
  const int64_t n = b.extents[2];
  const bool dots = m.b.transposed();
  const int64_t rows = dots ? n : m.k, width = dots ? m.k : n;
  const auto loop = (dots ? loops.dot_rows : loops.add_rows)[b.type == DType::bf16 ? 1 : 0];
  const std::byte* matrix = site.address(b);
  const int64_t row_bytes = m.b.run_stride() * size_of(b.type);
  const int workers = workers_for(site, rows, b.elements());

  const auto multiply_rows = [=, &loops](const Worker& worker) {
    const Range mine = share(rows, worker);
    loops.fill(worker.space, 0, n);
    loop({.matrix = matrix + mine.begin * row_bytes,
          .stride = m.b.run_stride(),
          .rows = mine.size(),
          .width = width,
          .x = m.a.data + (dots ? 0 : mine.begin),
          .y = worker.space + (dots ? mine.begin : 0)});
  };
  const auto finish = [=, &loops](const Worker& worker) {
    float* sums = worker.space;
    for (int w = 1; w < workers; ++w) loops.accumulate(sums, 0, worker.space_of(w), 0, 1, n);
    for (const float* more : {m.bias, m.addend}) {
      if (more != nullptr) loops.accumulate(sums, 0, more, 0, 1, n);
    }
    for (int64_t i = 0; m.relu && i < n; ++i) sums[i] = sums[i] < 0 ? 0 : sums[i];  // A NaN stays.
    loops.copy(m.c.data, 0, sums, 0, 1, n);
  };
  return {{workers, n, multiply_rows}, {1, n, finish}};
}

}  // namespace weft::kernels::cpu
