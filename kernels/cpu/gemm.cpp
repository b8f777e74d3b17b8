// Gemm. Each worker takes a rectangle of the output. It packs b a block at a time into panels that
// stay in its second-level cache, and sweeps the rows of a over them.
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
};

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
        batches_(call.outputs[0].extents[0]),
        m_(call.outputs[0].extents[1]),
        n_(call.outputs[0].extents[2]),
        k_(call.inputs[0].extents[2]),
        panel_(loops_.best_vectors * loops_.lanes) {
    choose_grid(site);
    depth_ = even_piece(k_, 256, kLine);
    width_ = even_piece(divide_up(n_, col_parts_),
                        site.processor.cache_bytes / 8 / depth_ / panel_ * panel_, panel_);
    a_rows_ = multiples(a_.transposed() ? depth_ + kLine : a_.row_stride, kStrip);
    a_steps_ = multiples(1, depth_);
  }

  int workers() const { return static_cast<int>(batch_parts_ * row_parts_ * col_parts_); }
  int64_t space() const { return depth_ * width_ + kStrip * (depth_ + kLine); }

  void operator()(const Worker& worker) const {
    const Range batches = share(batches_, worker.index / row_parts_ / col_parts_, batch_parts_);
    const Range rows = share(m_, worker.index / col_parts_ % row_parts_, row_parts_, kLine);
    const Range cols = share(n_, worker.index % col_parts_, col_parts_, panel_);
    for (int64_t batch = batches.begin; batch < batches.end; ++batch) {
      for (int64_t col = cols.begin; col < cols.end; col += width_) {
        for (int64_t k = 0; k == 0 || k < k_; k += depth_) {
          block(batch, rows, {col, std::min(col + width_, cols.end)}, {k, std::min(k + depth_, k_)},
                worker.space);
        }
      }
    }
  }

 private:
  static constexpr int64_t kStrip = 48;

  // Workers that share rows both read them, and likewise columns.
  void choose_grid(const Site& site) {
    const int64_t work = batches_ * m_ * n_ * (k_ / kProductsPerElement + 1);
    const int64_t threads = workers_for(site, work, work);
    int64_t best = INT64_MAX;
    for (int64_t batch_parts = std::min(threads, batches_); batch_parts > 0; --batch_parts) {
      for (int64_t row_parts = threads / batch_parts; row_parts > 0; --row_parts) {
        const int64_t col_parts =
            std::min(threads / batch_parts / row_parts, divide_up(n_, panel_));
        const int64_t rows = round_up(divide_up(m_, row_parts), kLine);
        const int64_t cols = round_up(divide_up(n_, col_parts), panel_);
        const int64_t cost =
            divide_up(batches_, batch_parts) * (rows * cols + kProductsPerElement * (rows + cols));
        if (cost > best) continue;
        best = cost;
        batch_parts_ = batch_parts;
        row_parts_ = row_parts;
        col_parts_ = col_parts;
      }
    }
  }

  void block(int64_t batch, Range rows, Range cols, Range steps, float* space) const {
    float* strip = space + depth_ * width_;
    for (int64_t col = cols.begin; col < cols.end; col += panel_) {
      float* to = space + (col - cols.begin) * depth_;
      const float* from = b_.at(batch, steps.begin, col);
      const int64_t count = std::min(panel_, cols.end - col);
      b_.transposed() ? loops_.transpose(to, panel_, from, b_.col_stride, count, steps.size())
                      : loops_.copy(to, panel_, from, b_.row_stride, steps.size(), count);
    }
    Tile tile{.a_rows = a_rows_.data(),
              .a_steps = a_steps_.data(),
              .b_stride = panel_,
              .c_stride = c_.row_stride,
              .depth = steps.size(),
              .relu = relu_ && steps.end == k_};
    for (int64_t row = rows.begin; row < rows.end; row += kStrip) {
      const int64_t count = std::min(kStrip, rows.end - row);
      tile.a = a_.at(batch, row, steps.begin);
      if (a_.transposed()) {
        loops_.transpose(strip, depth_ + kLine, tile.a, a_.col_stride, steps.size(), count);
        tile.a = strip;
      }
      for (int64_t col = cols.begin; col < cols.end; col += panel_) {
        tile.b = space + (col - cols.begin) * depth_;
        tile.c = c_.at(batch, row, col);
        tile.columns = std::min(panel_, cols.end - col);
        tile.bias = bias_ != nullptr && steps.begin == 0 ? bias_ + col : nullptr;
        tile.addend = steps.begin > 0      ? tile.c
                      : addend_ != nullptr ? addend_ + (tile.c - c_.data)
                                           : nullptr;
        multiply(loops_, tile, count);
      }
    }
  }

  const Loops& loops_;
  Matrix a_, b_, c_;
  const float *bias_, *addend_;
  bool relu_;
  int64_t batches_, m_, n_, k_;
  int64_t panel_, depth_ = 0, width_ = 0;
  int64_t batch_parts_ = 1, row_parts_ = 1, col_parts_ = 1;
  std::vector<int64_t> a_rows_, a_steps_;
};

}  // namespace

Tasks tasks_of(const Gemm& gemm, const Call& call, const Site& site) {
  const Multiplier multiplier(gemm, call, site);
  return {{multiplier.workers(), multiplier.space(), multiplier}};
}

}  // namespace weft::kernels::cpu
