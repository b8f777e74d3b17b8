#include "kernels/cpu/sparse_gemm.h"

#include "kernels/cpu/sparse_product.h"

namespace weft::kernels::cpu {
namespace {

class SparseMultiplier {
 public:
  SparseMultiplier(const Loops& loops, Matrices matrices)
      : loops_(loops),
        m_(std::move(matrices)),
        c_rows_(multiples(m_.c.row_stride, SparseProduct::kRows)),
        b_lines_(m_.b.lines(m_.b.transposed() ? loops.sparse_steps : kSparseDepth,
                            SparseProduct::widest_panel(loops))),
        product_space_(SparseProduct::space(loops, m_.output[1], m_.k)) {}

  // The lines to fetch follow the product's space, and a pointer takes two floats.
  int64_t space() const { return product_space_ + 2 * b_lines_.size(); }

  void operator()(const Worker& worker) const {
    const Rectangle mine = m_.part_of(worker);
    if (mine.empty()) return;
    const auto [batches, rows, cols] = mine;
    const int64_t height = even_piece(rows.size(), SparseProduct::kRows);
    const int64_t depth = even_piece(m_.k, SparseProduct::kDepth, loops_.sparse_steps);
    for (int64_t batch = batches.begin; batch < batches.end; ++batch) {
      for (int64_t row = rows.begin; row < rows.end; row += height) {
        for (int64_t step = 0; step < m_.k; step += depth) {
          multiply_block(batch, piece(row, height, rows.end), piece(step, depth, m_.k), cols,
                         worker.space);
        }
      }
    }
  }

 private:
  void multiply_block(int64_t batch, Range rows, Range steps, Range cols, float* space) const {
    const SparseProduct product(loops_, space, m_.a.at(batch, rows.begin, steps.begin),
                                m_.a.row_stride, m_.a.col_stride, rows.size(), steps.size());
    auto** const fetch = reinterpret_cast<const float**>(space + product_space_);
    const int64_t panels = SparseProduct::panels(loops_, cols);
    for (int64_t i = 0; i < panels; ++i) {
      const Range panel = SparseProduct::panel(loops_, cols, i);
      const auto pack = [&](Range slab, float* to, int64_t stride) {
        const float* from = m_.b.at(batch, steps.begin + slab.begin, panel.begin);
        m_.b.transposed()
            ? loops_.transpose(to, stride, from, m_.b.col_stride, panel.size(), slab.size())
            : loops_.copy(to, stride, from, m_.b.row_stride, slab.size(), panel.size());

        const bool last = slab.end == steps.size();
        const Range next_panel =
            last ? SparseProduct::panel(loops_, cols, (i + 1) % panels) : panel;
        const Range next_slab = piece(last ? 0 : slab.end, product.slab(), steps.size());
        const float** end = fetch;
        b_lines_.list(loops_, m_.b.at(batch, steps.begin + next_slab.begin, next_panel.begin),
                      (m_.b.transposed() ? next_panel : next_slab).size(), end);
        return SparseProduct::Fetches(fetch, end);
      };
      Tile aimed{};
      m_.aim(aimed, batch, rows.begin, panel, steps);
      product.multiply(
          {aimed.c, c_rows_.data(), aimed.columns, aimed.bias, aimed.addend, aimed.relu}, pack);
    }
  }

  const Loops& loops_;
  Matrices m_;
  std::vector<int64_t> c_rows_;
  Lines b_lines_;
  int64_t product_space_;
};

}  // namespace

Task sparse_gemm(const Loops& loops, const Matrices& matrices) {
  const SparseMultiplier multiplier(loops, matrices);
  return {matrices.workers(), multiplier.space(), multiplier};
}

}  // namespace weft::kernels::cpu
