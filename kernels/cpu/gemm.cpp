// Gemm. Each worker takes a rectangle of the output. It packs b a block at a time into panels that
// stay in its second-level cache, and sweeps strips of a over them. While it multiplies, it
// fetches and packs the next block and the next strip piece by piece, so it never waits for memory.
#include <utility>

#include "kernels/cpu/portable_gemm.h"
#include "kernels/cpu/row_gemm.h"
#include "kernels/cpu/sparse_gemm.h"
#include "kernels/cpu/sparse_product.h"
#include "kernels/cpu/sparsity.h"
#include "kernels/cpu/staging.h"

namespace weft::kernels::cpu {
namespace {

class Multiplier {
 public:
  Multiplier(const Processor& processor, Matrices matrices)
      : loops_(processor.loops), m_(std::move(matrices)) {
    // A panel is half as deep if that keeps it in the first-level cache. Where even that does not
    // fit, as with AVX-512 and 32 kB, the full depth is 6% faster: it visits the output less often.
    const auto fits = [&](int64_t depth) {
      return depth * m_.panel * size_of(DType::f32) < processor.l1_bytes;
    };
    const bool halved = !fits(kMaxDepth) && fits(kMaxDepth / 2);
    depth_ = even_piece(m_.k, halved ? kMaxDepth / 2 : kMaxDepth, kLine);
    // A block takes a quarter of the cache, and the next one another. But narrow blocks read a too
    // often: with 512 kB of cache, it is 2% faster to let them spill.
    const int64_t bytes = std::max<int64_t>(processor.l2_bytes / 4, 384 << 10);
    const int64_t panels = bytes / size_of(DType::f32) / depth_ / m_.panel;
    width_ = even_piece(divide_up(m_.output[2], m_.grid.cols),
                        std::min(panels * m_.panel, kMaxWidth), m_.panel);
    a_rows_ = multiples(m_.a.transposed() ? depth_ + kLine : m_.a.row_stride, kStrip);
    a_steps_ = multiples(1, depth_);
    a_lines_ = m_.a.lines(kStrip, depth_);
    b_lines_ = m_.b.lines(depth_, width_);
    c_lines_ = Lines(kStrip, m_.panel, m_.c.row_stride);
  }

  int64_t space() const {
    return 2 * (block_floats() + strip_floats() + a_lines_.size() + b_lines_.size() +
                2 * c_lines_.size());
  }

  void operator()(const Worker& worker) const {
    const Rectangle mine = m_.part_of(worker);
    if (mine.empty()) return;
    const auto [batches, rows, cols] = mine;
    Block block{batches.begin, piece(cols.begin, width_, cols.end), piece(0, depth_, m_.k),
                worker.space};
    float* spare_block = block.packed + block_floats();
    Strip strip{piece(rows.begin, kStrip, rows.end), spare_block + block_floats()};
    float* spare_strip = strip.packed + strip_floats();
    auto** fetch = reinterpret_cast<const float**>(spare_strip + strip_floats());
    pack_b(block, {0, runs_of_b(block)});
    pack_a(block, strip, {0, runs_of_a(block, strip)});

    const int64_t strips = divide_up(rows.size(), kStrip);
    while (block.batch < batches.end) {
      Block next{block.batch, block.cols, piece(block.steps.end, depth_, m_.k), spare_block};
      if (block.steps.end == m_.k) {
        const bool last = block.cols.end == cols.end;
        next = {block.batch + (last ? 1 : 0),
                piece(last ? cols.begin : block.cols.end, width_, cols.end), piece(0, depth_, m_.k),
                spare_block};
      }
      if (next.batch == batches.end) next.cols = next.steps = {};
      for (int64_t s = 0; s < strips; ++s) {
        const bool last = s + 1 == strips;
        const Strip following{piece(last ? rows.begin : strip.rows.end, kStrip, rows.end),
                              spare_strip};
        sweep({block, next, last ? next : block, strip, following,
               share(runs_of_b(next), s, strips, kLine)},
              fetch);
        spare_strip = std::exchange(strip, following).packed;
      }
      spare_block = std::exchange(block, next).packed;
    }
  }

 private:
  static constexpr int64_t kStrip = 48, kMaxDepth = 256, kMaxWidth = 1024;

  // Of b, as panels [steps, m_.panel].
  struct Block {
    int64_t batch;
    Range cols, steps;
    float* packed;
  };
  // Of a, over a block's steps. It is packed only if a is transposed, and else read in place.
  struct Strip {
    Range rows;
    float* packed;
  };
  // One strip times one block, and what is to be packed meanwhile: all of the next strip, which
  // meets `next_strips_block`, and some runs of the next block.
  struct Sweep {
    const Block &block, &next_block, &next_strips_block;
    const Strip &strip, &next_strip;
    Range runs;
  };

  int64_t block_floats() const { return depth_ * width_; }
  int64_t strip_floats() const { return kStrip * (depth_ + kLine); }
  int64_t runs_of_b(const Block& block) const {
    return (m_.b.transposed() ? block.cols : block.steps).size();
  }
  int64_t runs_of_a(const Block& block, const Strip& strip) const {
    return (m_.a.transposed() || block.steps.size() == 0 ? block.steps : strip.rows).size();
  }
  const float* run_of_b(const Block& block, int64_t run) const {
    return m_.b.at(block.batch, block.steps.begin, block.cols.begin) + run * m_.b.run_stride();
  }
  const float* run_of_a(const Block& block, const Strip& strip, int64_t run) const {
    return m_.a.at(block.batch, strip.rows.begin, block.steps.begin) + run * m_.a.run_stride();
  }

  void pack_a(const Block& block, const Strip& strip, Range runs) const {
    if (!m_.a.transposed()) return;
    loops_.transpose(strip.packed + runs.begin, depth_ + kLine, run_of_a(block, strip, runs.begin),
                     m_.a.col_stride, runs.size(), strip.rows.size());
  }

  void pack_b(const Block& block, Range runs) const {
    for (int64_t run = runs.begin; run < runs.end; run += loops_.lanes) {
      const int64_t count = std::min(loops_.lanes, runs.end - run), within = run % m_.panel;
      const float* from = run_of_b(block, run);
      if (m_.b.transposed()) {
        loops_.transpose(block.packed + (run - within) * depth_ + within, m_.panel, from,
                         m_.b.col_stride, count, block.steps.size());
        continue;
      }
      for (int64_t col = 0; col < block.cols.size(); col += m_.panel) {
        loops_.copy(block.packed + col * depth_ + run * m_.panel, m_.panel, from + col,
                    m_.b.row_stride, count, std::min(m_.panel, block.cols.size() - col));
      }
    }
  }

  void sweep(const Sweep& s, const float** fetch) const {
    const Block& block = s.block;
    Tile tile{.a = m_.a.transposed() ? s.strip.packed : run_of_a(block, s.strip, 0),
              .a_rows = a_rows_.data(),
              .a_steps = a_steps_.data(),
              .b_stride = m_.panel,
              .fetch = fetch};
    const int64_t panels = divide_up(block.cols.size(), m_.panel);
    const int64_t all_a_runs = runs_of_a(s.next_strips_block, s.next_strip);
    const int64_t a_piece =
        round_up(divide_up(all_a_runs, panels), m_.a.transposed() ? loops_.lanes : 1);
    const int64_t b_piece =
        round_up(divide_up(s.runs.size(), panels), m_.b.transposed() ? loops_.lanes : 1);
    Range a_runs{}, b_runs{0, s.runs.begin};
    for (int64_t col = block.cols.begin; col < block.cols.end; col += m_.panel) {
      tile.b = block.packed + (col - block.cols.begin) * depth_;
      m_.aim(tile, block.batch, s.strip.rows.begin, piece(col, m_.panel, block.cols.end),
             block.steps);

      a_runs = piece(a_runs.end, a_piece, all_a_runs);
      b_runs = piece(b_runs.end, b_piece, s.runs.end);
      const float* next_c = col + m_.panel < block.cols.end
                                ? tile.c + m_.panel
                                : m_.c.at(s.next_strips_block.batch, s.next_strip.rows.begin,
                                          s.next_strips_block.cols.begin);
      const float** end = fetch;
      b_lines_.list(loops_, run_of_b(s.next_block, b_runs.begin), b_runs.size(), end);
      a_lines_.list(loops_, run_of_a(s.next_strips_block, s.next_strip, a_runs.begin),
                    a_runs.size(), end);
      c_lines_.list(loops_, next_c, kStrip, end);
      if (block.steps.begin == 0 && m_.addend != nullptr) {
        c_lines_.list(loops_, m_.addend + (next_c - m_.c.data), kStrip, end);
      }
      tile.fetches = end - fetch;

      multiply(loops_, tile, s.strip.rows.size());
      pack_b(s.next_block, b_runs);
      pack_a(s.next_strips_block, s.next_strip, a_runs);
    }
  }

  const Loops& loops_;
  Matrices m_;
  int64_t depth_ = 0, width_ = 0;
  std::vector<int64_t> a_rows_, a_steps_;
  Lines a_lines_, b_lines_, c_lines_;
};

Task dense_gemm(const Processor& processor, const Matrices& matrices) {
  if (processor.loops.is_portable) return portable_gemm(matrices);
  const Multiplier multiplier(processor, matrices);
  return {matrices.workers(), multiplier.space(), multiplier};
}

}  // namespace

Tasks tasks_of(const Gemm& gemm, const Call& call, const Site& site) {
  if (multiplies_one_row(call)) return row_gemm(gemm, call, site);
  const Matrices matrices(gemm, call, site);
  const Task dense = dense_gemm(site.processor, matrices);
  const View* operand = skippable_operand(call);
  if (operand == nullptr) return {dense};
  return {skipping_zeros(site, *operand, sparse_gemm(site.processor.loops, matrices), dense)};
}

}  // namespace weft::kernels::cpu
