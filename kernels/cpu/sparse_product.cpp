#include "kernels/cpu/sparse_product.h"

#include <cmath>

#include "kernels/random.h"

namespace weft::kernels::cpu {
namespace {

constexpr int64_t kSamples = 256;

// One slab that is a little too large for the cache beats two small ones.
int64_t slab_for(const Loops& loops, int64_t depth) {
  return depth <= kSparseDepth ? depth : loops.sparse_steps;
}

}  // namespace

Task skipping_zeros(const Site& site, const View& operand, const Task& sparse, const Task& dense) {
  std::vector<const float*> samples(kSamples, site.data(operand));
  for (int64_t i = 0; i < kSamples; ++i) {
    for (int d = 0; d < operand.rank(); ++d) {
      samples[i] += random_bits(d + 1, i) % operand.extents[d] * operand.strides[d];
    }
  }
  const double enough = kSamples * site.processor.loops.least_zeros;
  const auto run = [=](const Worker& worker) {
    const auto zeros = [&](int64_t count) {
      return std::count_if(samples.begin(), samples.begin() + count,
                           [](const float* place) { return *place == 0; });
    };
    // Most operands have no zeros at all, and a few samples show that.
    (zeros(kSamples / 8) > 0 && zeros(kSamples) >= enough ? sparse : dense).run(worker);
  };
  return {dense.workers, std::max(sparse.space, dense.space), run};
}

int64_t SparseProduct::space(const Loops& loops, int64_t rows, int64_t depth) {
  constexpr int64_t kWord = sizeof(uint64_t) / sizeof(float);
  rows = round_up(std::min(rows, kRows), kLine);
  const int64_t slabs = divide_up(std::min(depth, kDepth), loops.sparse_steps);
  return (kSparseDepth + rows) * widest_panel(loops) + slabs * rows * (kSparseDepth + kWord) +
         rows * kWord;
}

Range SparseProduct::panel(const Loops& loops, Range columns, int64_t index) {
  const Range part = share(columns.size(), index, panels(loops, columns), kLine);
  return {columns.begin + part.begin, columns.begin + part.end};
}

SparseProduct::SparseProduct(const Loops& loops, float* space, const float* a, int64_t row_stride,
                             int64_t col_stride, int64_t rows, int64_t depth)
    : loops_(loops),
      rows_(rows),
      depth_(depth),
      slab_(slab_for(loops, depth)),
      b_(space),
      sums_(b_ + kSparseDepth * widest_panel(loops)),
      a_(sums_ + rows * widest_panel(loops)),
      everything_(reinterpret_cast<uint64_t*>(a_ + divide_up(depth, slab_) * rows * kSparseDepth)),
      nonzero_(everything_ + rows) {
  for (int64_t step = 0, first_row = 0; step < depth; step += slab_, first_row += rows) {
    const int64_t steps = std::min(slab_, depth - step);
    float* packed = a_ + first_row * kSparseDepth;
    if (col_stride == 1) {
      loops.copy(packed, kSparseDepth, a + step, row_stride, rows, steps);
    } else {
      loops.transpose(packed, kSparseDepth, a + step * col_stride, col_stride, steps, rows);
    }
    loops.find_nonzero(nonzero_ + first_row, packed, rows, steps);
  }
}

void SparseProduct::multiply_slab(const SparseOutput& output, Range steps, int64_t width,
                                  Fetches fetches) const {
  const int64_t first_row = steps.begin / slab_ * rows_;
  // Zero times an infinity or a NaN is a NaN, and must not be skipped.
  const bool finite =
      std::isfinite(loops_.fold[static_cast<int>(Reduction::sum)](b_, steps.size() * width));
  if (!finite) std::fill_n(everything_, rows_, ~uint64_t{0} >> (kSparseDepth - steps.size()));
  loops_.sparse_tile[width / loops_.lanes - 1](
      {.a = a_ + first_row * kSparseDepth,
       .nonzero = finite ? nonzero_ + first_row : everything_,
       .rows = rows_,
       .b = b_,
       .sums = sums_,
       .first = steps.begin == 0,
       .output = steps.end == depth_ ? &output : nullptr,
       .fetch = fetches.data(),
       .fetches = std::ssize(fetches)});
}

}  // namespace weft::kernels::cpu
