// For a few steps of k at a time, a worker packs a block of a and marks its zeros. It then packs b
// a panel at a time, which stays in the first-level cache while all rows of the block pass over it.
#include "kernels/cpu/sparse_gemm.h"

#include <cmath>

#include "kernels/random.h"

namespace weft::kernels::cpu {
namespace {

// A block of the output is read for every few steps, so it must stay in the last-level cache.
constexpr int64_t kRows = 256, kCols = 2048;
constexpr int64_t kSamples = 256;

int64_t widest_panel(const Loops& loops) { return loops.sparse_vectors * loops.lanes; }

}  // namespace

SparseMultiplier::SparseMultiplier(const Loops& loops, Matrices matrices)
    : loops_(loops),
      m_(std::move(matrices)),
      a_rows_(multiples(kSparseDepth, kRows)),
      a_steps_(multiples(1, kSparseDepth)),
      b_lines_(m_.b.lines(kSparseDepth, widest_panel(loops))) {
  for (int64_t i = 0; i < kSamples; ++i) {
    const auto draw = [&](uint64_t key, int64_t extent) {
      return static_cast<int64_t>(random_bits(key, i) % extent);
    };
    samples_.push_back(m_.a.at(draw(1, m_.output[0]), draw(2, m_.output[1]), draw(3, m_.k)) -
                       m_.a.data);
  }
}

int64_t SparseMultiplier::space() const {
  return (widest_panel(loops_) + kRows) * kSparseDepth + 2 * (kRows + b_lines_.size());
}

bool SparseMultiplier::pays() const {
  const auto zeros = [&](int64_t count) {
    return std::count_if(samples_.begin(), samples_.begin() + count,
                         [&](int64_t at) { return m_.a.data[at] == 0; });
  };
  return zeros(kSamples / 8) > 0 && zeros(kSamples) >= kSamples * loops_.least_zeros;
}

void SparseMultiplier::operator()(const Worker& worker) const {
  const auto [batches, rows, cols] = m_.part_of(worker);
  const int64_t height = even_piece(rows.size(), kRows);
  const int64_t width = even_piece(cols.size(), kCols, kLine);
  for (int64_t batch = batches.begin; batch < batches.end; ++batch) {
    for (int64_t row = rows.begin; row < rows.end; row += height) {
      for (int64_t col = cols.begin; col < cols.end; col += width) {
        multiply_block(batch, piece(row, height, rows.end), piece(col, width, cols.end),
                       worker.space);
      }
    }
  }
}

void SparseMultiplier::pack(float* to, int64_t stride, const Matrix& from, int64_t batch,
                            Range rows, Range cols) const {
  const float* corner = from.at(batch, rows.begin, cols.begin);
  from.transposed()
      ? loops_.transpose(to, stride, corner, from.col_stride, cols.size(), rows.size())
      : loops_.copy(to, stride, corner, from.row_stride, rows.size(), cols.size());
}

void SparseMultiplier::multiply_block(int64_t batch, Range rows, Range cols, float* space) const {
  float* b = space;
  float* a = b + widest_panel(loops_) * kSparseDepth;
  auto* nonzero = reinterpret_cast<uint64_t*>(a + kRows * kSparseDepth);
  auto** fetch = reinterpret_cast<const float**>(nonzero + kRows);
  Tile tile{.a = a, .a_rows = a_rows_.data(), .a_steps = a_steps_.data(), .b = b, .fetch = fetch};
  const int64_t panels = divide_up(cols.size(), widest_panel(loops_));
  const auto panel_at = [&](int64_t index) {
    const Range part = share(cols.size(), index, panels, kLine);
    return Range{cols.begin + part.begin, cols.begin + part.end};
  };
  for (int64_t step = 0; step < m_.k; step += kSparseDepth) {
    const Range steps = piece(step, kSparseDepth, m_.k);
    pack(a, kSparseDepth, m_.a, batch, rows, steps);
    loops_.find_nonzero(nonzero, a, rows.size(), steps.size());
    for (int64_t index = 0; index < panels; ++index) {
      const Range panel = panel_at(index);
      m_.aim(tile, batch, rows.begin, panel, steps);
      tile.b_stride = round_up(panel.size(), loops_.lanes);
      const int64_t packed = steps.size() * tile.b_stride;
      if (tile.b_stride != panel.size()) loops_.fill(b, 0, packed);
      pack(b, tile.b_stride, m_.b, batch, steps, panel);

      const Range next = panel_at((index + 1) % panels);
      const Range next_steps = index + 1 < panels ? steps : piece(steps.end, kSparseDepth, m_.k);
      const float** end = fetch;
      b_lines_.list(loops_, m_.b.at(batch, next_steps.begin, next.begin),
                    (m_.b.transposed() ? next : next_steps).size(), end);
      tile.fetches = end - fetch;

      // Zero times an infinity or a NaN is a NaN, and must not be skipped.
      if (std::isfinite(loops_.fold[static_cast<int>(Reduction::sum)](b, packed))) {
        loops_.sparse_tile[tile.b_stride / loops_.lanes - 1](tile, nonzero, rows.size());
      } else {
        multiply(loops_, tile, rows.size());
      }
    }
  }
}

}  // namespace weft::kernels::cpu
