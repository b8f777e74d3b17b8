// A worker takes a block of cells at a time: it turns them into factors, multiplies those in 16
// matrix products, and turns the products back, all within its cache.
#include "kernels/cpu/winograd.h"

#include "kernels/cpu/product.h"
#include "kernels/cpu/staging.h"

namespace weft::kernels::cpu {
namespace {

constexpr int kPlaces = 16;  // In a square of factors.

// Factors or products, as [panels, kPlaces, rows, kPanel]. A row is a cell, or a channel of w.
struct Factors {
  // The spare line keeps the places in different sets of the cache.
  int64_t place_stride() const { return rows * kPanel + kLine; }
  int64_t panel_stride() const { return kPlaces * place_stride(); }
  int64_t floats(int64_t columns) const { return divide_up(columns, kPanel) * panel_stride(); }
  // `column` starts a panel.
  float* at(int64_t column, int place, int64_t row = 0) const {
    return data + column / kPanel * panel_stride() + place * place_stride() + row * kPanel;
  }
  template <class Address>
  void list(int64_t column, int64_t row, Address* square) const {
    for (int place = 0; place < kPlaces; ++place) square[place] = at(column, place, row);
  }

  int64_t rows;
  float* data = nullptr;
};

// One of x, y and their gradients, under the cells of the results.
class Cells {
 public:
  // Cell (i, j) has `side` x `side` pixels from (2 i - top, 2 j - left) on.
  Cells(const View& view, const Site& site, const Extents& results, int side, int64_t top = 0,
        int64_t left = 0)
      : data_(site.data(view)),
        extents_(view.extents),
        rows_(divide_up(results[1], 2)),
        cols_(divide_up(results[2], 2)),
        side_(side),
        top_(top),
        left_(left) {}

  int64_t count() const { return extents_[0] * rows_ * cols_; }
  int64_t channels() const { return extents_[3]; }

  // The cell's pixels from `channel` on, with `outside` for those that the image lacks.
  template <class Address>
  void list(int64_t cell, int64_t channel, Address outside, Address* square) const {
    const int64_t top = cell / cols_ % rows_ * 2 - top_, left = cell % cols_ * 2 - left_;
    const int64_t first_row = cell / cols_ / rows_ * extents_[1];
    for (int64_t row = top; row < top + side_; ++row) {
      for (int64_t col = left; col < left + side_; ++col) {
        const bool inside = row >= 0 && row < extents_[1] && col >= 0 && col < extents_[2];
        *square++ = inside ? data_ + ((first_row + row) * extents_[2] + col) * channels() + channel
                           : outside;
      }
    }
  }

  void to_factors(const Loops& loops, Transform how, Range cells, const Factors& factors) const {
    Squares squares;
    for (int64_t cell = cells.begin; cell < cells.end; ++cell) {
      for (int64_t channel = 0; channel < channels(); channel += kPanel) {
        list<const float*>(cell, channel, kZeros, squares.from);
        factors.list(channel, cell - cells.begin, squares.to);
        loops.transform[static_cast<int>(how)](squares, std::min(kPanel, channels() - channel));
      }
    }
  }

  static constexpr float kZeros[kPanel] = {};

 private:
  float* data_;
  Extents extents_;
  int64_t rows_, cols_;
  int side_;
  int64_t top_, left_;
};

// dx is the convolution of dy with the filters turned around and transposed.
Task transform_filters(const Site& site, const View& view, bool turned, const Factors& factors) {
  const Loops& loops = site.processor.loops;
  const float* w = site.data(view);
  const int64_t channels = view.extents[2], filters = view.extents[3];
  const int64_t columns = turned ? channels : filters;
  const auto run = [=, &loops](const Worker& worker) {
    Squares squares;
    const Range mine = share(factors.rows, worker, kLine);
    for (int64_t first = mine.begin; first < mine.end; first += kLine) {
      const int64_t rows = std::min(kLine, mine.end - first);
      for (int64_t column = 0; column < columns; column += kPanel) {
        const int64_t width = std::min(kPanel, columns - column);
        for (int tap = 0; tap < 9 && turned; ++tap) {
          loops.transpose(worker.space + (8 - tap) * kLine * kPanel, kPanel,
                          w + (tap * channels + column) * filters + first, filters, width, rows);
        }
        for (int64_t row = 0; row < rows; ++row) {
          for (int tap = 0; tap < 9; ++tap) {
            squares.from[tap] = turned ? worker.space + (tap * kLine + row) * kPanel
                                       : w + (tap * channels + first + row) * filters + column;
          }
          factors.list(column, first + row, squares.to);
          loops.transform[static_cast<int>(Transform::filter)](squares, width);
        }
      }
    }
  };
  return {workers_for(site, divide_up(factors.rows, kLine), view.elements()), 9 * kLine * kPanel,
          run};
}

Task convolve_cells(const Site& site, const Cells& x, const Factors& filters, const float* bias,
                    const Cells& y) {
  const Loops& loops = site.processor.loops;
  const int64_t depth = x.channels(), width = y.channels();
  const int workers = workers_for(site, divide_up(y.count(), 12), y.count() * depth * width / 2);
  // More cells share the fetching of filters that do not fit the cache.
  const int64_t block =
      even_piece(divide_up(y.count(), workers), depth * width > 128 * 128 ? 96 : 48, 6);
  const Factors shape{block};
  std::vector<int64_t> steps(depth);
  for (int64_t k = 0; k < depth; ++k) steps[k] = k / kPanel * shape.panel_stride() + k % kPanel;
  const std::vector<int64_t> rows = multiples(kPanel, block);
  const Lines lines(1, depth * kPanel, 0);
  const auto run = [=, &loops](const Worker& worker) {
    const Factors patches{block, worker.space}, products{block, worker.space + shape.floats(depth)};
    float* spare = products.data + shape.floats(kPanel);
    auto** fetch = reinterpret_cast<const float**>(spare + kPanel);
    Squares squares;
    const Range mine = share(y.count(), worker);
    for (int64_t first = mine.begin; first < mine.end; first += block) {
      const Range cells = piece(first, block, mine.end);
      x.to_factors(loops, Transform::patch, cells, patches);
      for (int64_t column = 0; column < width; column += kPanel) {
        const int64_t columns = std::min(kPanel, width - column);
        for (int place = 0; place < kPlaces; ++place) {
          const float** end = fetch;
          lines.list(loops, filters.at(column, place + 1), 1, end);
          multiply(loops,
                   {patches.at(0, place), rows.data(), steps.data(), filters.at(column, place),
                    kPanel, products.at(0, place), kPanel, depth, columns, nullptr, nullptr, false,
                    fetch, end - fetch},
                   cells.size());
        }
        std::fill_n(squares.addends, 4, bias != nullptr ? bias + column : Cells::kZeros);
        for (int64_t cell = cells.begin; cell < cells.end; ++cell) {
          products.list(0, cell - first, squares.from);
          y.list(cell, column, spare, squares.to);
          loops.transform[static_cast<int>(Transform::pixels)](squares, columns);
        }
      }
    }
  };
  return {workers, shape.floats(depth) + shape.floats(kPanel) + kPanel + 2 * lines.size(), run};
}

// Each of several workers sums over its own cells, into the start of its space.
Tasks sum_over_cells(const Site& site, const Cells& x, const Cells& dy, float* dw) {
  const Loops& loops = site.processor.loops;
  const int64_t channels = x.channels(), filters = dy.channels(), size = 9 * channels * filters;
  const int workers =
      workers_for(site, divide_up(dy.count(), 48), dy.count() * channels * filters / 2);
  // Each block adds to all of dw.
  const int64_t block =
      even_piece(divide_up(dy.count(), workers), channels * filters > 128 * 128 ? 256 : 64);
  const Factors shape{block};
  const int64_t own = workers > 1 ? round_up(size, kLine) : 0;
  const std::vector<int64_t> rows = multiples(1, kPanel), steps = multiples(kPanel, block);
  const auto run = [=, &loops](const Worker& worker) {
    float* sums = workers > 1 ? worker.space : dw;
    const Factors patches{block, worker.space + own},
        slopes{block, patches.data + shape.floats(channels)};
    const Factors products{kPanel, slopes.data + shape.floats(filters)};
    Squares squares;
    const Range mine = share(dy.count(), worker);
    for (int64_t first = mine.begin; first < mine.end; first += block) {
      const Range cells = piece(first, block, mine.end);
      x.to_factors(loops, Transform::patch, cells, patches);
      dy.to_factors(loops, Transform::slopes, cells, slopes);
      for (int64_t channel = 0; channel < channels; channel += kPanel) {
        const int64_t height = std::min(kPanel, channels - channel);
        for (int64_t filter = 0; filter < filters; filter += kPanel) {
          const int64_t width = std::min(kPanel, filters - filter);
          for (int place = 0; place < kPlaces; ++place) {
            multiply(
                loops,
                {patches.at(channel, place), rows.data(), steps.data(), slopes.at(filter, place),
                 kPanel, products.at(0, place), kPanel, cells.size(), width},
                height);
          }
          for (int64_t row = 0; row < height; ++row) {
            products.list(0, row, squares.from);
            for (int tap = 0; tap < 9; ++tap) {
              squares.to[tap] = sums + (tap * channels + channel + row) * filters + filter;
              squares.addends[tap] = first == mine.begin ? Cells::kZeros : squares.to[tap];
            }
            loops.transform[static_cast<int>(Transform::weights)](squares, width);
          }
        }
      }
    }
  };
  Tasks tasks = {
      {workers,
       own + shape.floats(channels) + shape.floats(filters) + Factors{kPanel}.floats(kPanel), run}};
  if (workers > 1) tasks.push_back(sum_of_spaces(site, workers, 0, dw, size));
  return tasks;
}

}  // namespace

Tasks winograd_tasks(const Convolution& convolution, const Call& call, const Site& site) {
  const View &first = call.inputs[0], &second = call.inputs[1], &result = call.outputs[0];
  const int64_t top = convolution.rows.padding, left = convolution.cols.padding;
  if (convolution.pass == Convolution::Pass::filter_gradient) {
    return sum_over_cells(site, {first, site, second.extents, 4, top, left},
                          {second, site, second.extents, 2}, site.data(result));
  }
  const bool turned = convolution.pass == Convolution::Pass::input_gradient;
  const Cells x(first, site, result.extents, 4, turned ? 2 - top : top, turned ? 2 - left : left);
  const Factors filters{x.channels(), site.data(call.outputs.back())};
  return {transform_filters(site, second, turned, filters),
          convolve_cells(site, x, filters, convolution.bias ? site.data(call.inputs[2]) : nullptr,
                         {result, site, result.extents, 2})};
}

}  // namespace weft::kernels::cpu
