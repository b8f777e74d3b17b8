// Gemm. Each worker takes a rectangle of the output. It packs b a block at a time into panels that
// stay in its second-level cache, and sweeps strips of a over them. While it multiplies, it
// fetches and packs the next block and the next strip piece by piece, so it never waits for memory.
#include <utility>

#include "kernels/cpu/product.h"

namespace weft::kernels::cpu {
namespace {

struct Matrix {
  float* data = nullptr;
  int64_t batch_stride = 0, row_stride = 0, col_stride = 0;

  Matrix() = default;
  Matrix(const Site& site, const View& view)
      : data(site.data(view)),
        batch_stride(view.strides[0]),
        row_stride(view.strides[1]),
        col_stride(view.extents[2] == 1 ? 1 : view.strides[2]) {}
  float* at(int64_t batch, int64_t row, int64_t col) const {
    return data + batch * batch_stride + row * row_stride + col * col_stride;
  }
  bool transposed() const { return col_stride != 1; }
  int64_t run_stride() const { return transposed() ? col_stride : row_stride; }
};

// How the output is shared out: a worker takes one part of each.
struct Grid {
  int64_t batches = 1, rows = 1, cols = 1;
};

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

class Multiplier {
 public:
  Multiplier(const Gemm& gemm, const Call& call, const Site& site)
      : loops_(site.processor.loops),
        a_(site, call.inputs[0]),
        b_(site, call.inputs[1]),
        c_(site, call.outputs[0]),
        bias_(gemm.bias ? site.data(call.inputs[2]) : nullptr),
        addend_(gemm.addend ? site.data(call.inputs.back()) : nullptr),
        relu_(gemm.relu),
        output_(call.outputs[0].extents),
        k_(call.inputs[0].extents[2]),
        panel_(loops_.best_vectors * loops_.lanes) {
    const int64_t work = call.outputs[0].elements() * (k_ / kProductsPerElement + 1);
    grid_ = choose_grid(output_, panel_, workers_for(site, work, work));
    depth_ = even_piece(k_, kDepth, kLine);
    // A block takes a quarter of the cache, and the next one another. But narrow blocks read a too
    // often: with 512 kB of cache, it is 2% faster to let them spill.
    const int64_t bytes = std::max<int64_t>(site.processor.cache_bytes / 4, 384 << 10);
    const int64_t panels = bytes / size_of(DType::f32) / depth_ / panel_;
    width_ =
        even_piece(divide_up(output_[2], grid_.cols), std::min(panels * panel_, kMaxWidth), panel_);
    a_rows_ = multiples(a_.transposed() ? depth_ + kLine : a_.row_stride, kStrip);
    a_steps_ = multiples(1, depth_);
    a_lines_ = a_.transposed() ? Lines(depth_, kStrip, a_.col_stride)
                               : Lines(kStrip, depth_, a_.row_stride);
    b_lines_ = b_.transposed() ? Lines(width_, depth_, b_.col_stride)
                               : Lines(depth_, width_, b_.row_stride);
    c_lines_ = Lines(kStrip, panel_, c_.row_stride);
  }

  int workers() const { return static_cast<int>(grid_.batches * grid_.rows * grid_.cols); }
  int64_t space() const {
    return 2 * (block_floats() + strip_floats() + a_lines_.size() + b_lines_.size() +
                2 * c_lines_.size());
  }

  void operator()(const Worker& worker) const {
    const Range batches = share(output_[0], worker.index / grid_.rows / grid_.cols, grid_.batches);
    const Range rows = share(output_[1], worker.index / grid_.cols % grid_.rows, grid_.rows, kLine);
    const Range cols = share(output_[2], worker.index % grid_.cols, grid_.cols, panel_);
    if (batches.size() == 0 || rows.size() == 0 || cols.size() == 0) return;
    const auto piece = [](int64_t begin, int64_t size, int64_t end) {
      return Range{begin, std::min(begin + size, end)};
    };
    Block block{batches.begin, piece(cols.begin, width_, cols.end), piece(0, depth_, k_),
                worker.space};
    float* spare_block = block.packed + block_floats();
    Strip strip{piece(rows.begin, kStrip, rows.end), spare_block + block_floats()};
    float* spare_strip = strip.packed + strip_floats();
    auto** fetch = reinterpret_cast<const float**>(spare_strip + strip_floats());
    pack_b(block, {0, runs_of_b(block)});
    pack_a(block, strip, {0, runs_of_a(block, strip)});

    const int64_t strips = divide_up(rows.size(), kStrip);
    while (block.batch < batches.end) {
      Block next{block.batch, block.cols, piece(block.steps.end, depth_, k_), spare_block};
      if (block.steps.end == k_) {
        const bool last = block.cols.end == cols.end;
        next = {block.batch + (last ? 1 : 0),
                piece(last ? cols.begin : block.cols.end, width_, cols.end), piece(0, depth_, k_),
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
  static constexpr int64_t kStrip = 48, kDepth = 256, kMaxWidth = 1024;

  // Of b, as panels [steps, panel_].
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
  // meets `next_strips_block`, and some runs of the next block. A run is a row in memory.
  struct Sweep {
    const Block &block, &next_block, &next_strips_block;
    const Strip &strip, &next_strip;
    Range runs;
  };

  int64_t block_floats() const { return depth_ * width_; }
  int64_t strip_floats() const { return kStrip * (depth_ + kLine); }
  int64_t runs_of_b(const Block& block) const {
    return (b_.transposed() ? block.cols : block.steps).size();
  }
  int64_t runs_of_a(const Block& block, const Strip& strip) const {
    return (a_.transposed() || block.steps.size() == 0 ? block.steps : strip.rows).size();
  }
  const float* run_of_b(const Block& block, int64_t run) const {
    return b_.at(block.batch, block.steps.begin, block.cols.begin) + run * b_.run_stride();
  }
  const float* run_of_a(const Block& block, const Strip& strip, int64_t run) const {
    return a_.at(block.batch, strip.rows.begin, block.steps.begin) + run * a_.run_stride();
  }

  void pack_a(const Block& block, const Strip& strip, Range runs) const {
    if (!a_.transposed()) return;
    loops_.transpose(strip.packed + runs.begin, depth_ + kLine, run_of_a(block, strip, runs.begin),
                     a_.col_stride, runs.size(), strip.rows.size());
  }

  void pack_b(const Block& block, Range runs) const {
    for (int64_t run = runs.begin; run < runs.end; run += loops_.lanes) {
      const int64_t count = std::min(loops_.lanes, runs.end - run), within = run % panel_;
      const float* from = run_of_b(block, run);
      if (b_.transposed()) {
        loops_.transpose(block.packed + (run - within) * depth_ + within, panel_, from,
                         b_.col_stride, count, block.steps.size());
        continue;
      }
      for (int64_t col = 0; col < block.cols.size(); col += panel_) {
        loops_.copy(block.packed + col * depth_ + run * panel_, panel_, from + col, b_.row_stride,
                    count, std::min(panel_, block.cols.size() - col));
      }
    }
  }

  void sweep(const Sweep& s, const float** fetch) const {
    const Block& block = s.block;
    const bool first = block.steps.begin == 0;
    Tile tile{.a = a_.transposed() ? s.strip.packed : run_of_a(block, s.strip, 0),
              .a_rows = a_rows_.data(),
              .a_steps = a_steps_.data(),
              .b_stride = panel_,
              .c_stride = c_.row_stride,
              .depth = block.steps.size(),
              .relu = relu_ && block.steps.end == k_,
              .fetch = fetch};
    const int64_t panels = divide_up(block.cols.size(), panel_);
    const int64_t all_a_runs = runs_of_a(s.next_strips_block, s.next_strip);
    const int64_t a_piece =
        round_up(divide_up(all_a_runs, panels), a_.transposed() ? loops_.lanes : 1);
    const int64_t b_piece =
        round_up(divide_up(s.runs.size(), panels), b_.transposed() ? loops_.lanes : 1);
    Range a_runs{}, b_runs{0, s.runs.begin};
    for (int64_t col = block.cols.begin; col < block.cols.end; col += panel_) {
      tile.b = block.packed + (col - block.cols.begin) * depth_;
      tile.c = c_.at(block.batch, s.strip.rows.begin, col);
      tile.columns = std::min(panel_, block.cols.end - col);
      tile.bias = bias_ != nullptr && first ? bias_ + col : nullptr;
      const bool adds = first && addend_ != nullptr;
      tile.addend = adds ? addend_ + (tile.c - c_.data) : first ? nullptr : tile.c;

      a_runs = {a_runs.end, std::min(a_runs.end + a_piece, all_a_runs)};
      b_runs = {b_runs.end, std::min(b_runs.end + b_piece, s.runs.end)};
      const float* next_c = col + panel_ < block.cols.end
                                ? tile.c + panel_
                                : c_.at(s.next_strips_block.batch, s.next_strip.rows.begin,
                                        s.next_strips_block.cols.begin);
      const float** end = fetch;
      b_lines_.list(loops_, run_of_b(s.next_block, b_runs.begin), b_runs.size(), end);
      a_lines_.list(loops_, run_of_a(s.next_strips_block, s.next_strip, a_runs.begin),
                    a_runs.size(), end);
      c_lines_.list(loops_, next_c, kStrip, end);
      if (adds) c_lines_.list(loops_, addend_ + (next_c - c_.data), kStrip, end);
      tile.fetches = end - fetch;

      multiply(loops_, tile, s.strip.rows.size());
      pack_b(s.next_block, b_runs);
      pack_a(s.next_strips_block, s.next_strip, a_runs);
    }
  }

  const Loops& loops_;
  Matrix a_, b_, c_;
  const float *bias_, *addend_;
  bool relu_;
  Extents output_;
  int64_t k_, panel_, depth_ = 0, width_ = 0;
  Grid grid_;
  std::vector<int64_t> a_rows_, a_steps_;
  Lines a_lines_, b_lines_, c_lines_;
};

}  // namespace

Tasks tasks_of(const Gemm& gemm, const Call& call, const Site& site) {
  const Multiplier multiplier(gemm, call, site);
  return {{multiplier.workers(), multiplier.space(), multiplier}};
}

}  // namespace weft::kernels::cpu
