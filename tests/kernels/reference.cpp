#include "tests/kernels/reference.h"

#include <Eigen/Core>
#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "kernels/random.h"

namespace weft::test {
namespace {

using namespace kernels;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

double greater(double a, double b) { return std::isnan(a) || a > b ? a : b; }

double apply(Fn fn, double a, double b, double c) {
  const double k = std::sqrt(2 / std::numbers::pi);
  const auto bend = [&] { return std::tanh(k * (a + 0.044715 * a * a * a)); };
  switch (fn) {
    case Fn::neg: return -a;
    case Fn::abs: return std::abs(a);
    case Fn::exp: return std::exp(a);
    case Fn::log: return std::log(a);
    case Fn::sqrt: return std::sqrt(a);
    case Fn::tanh: return std::tanh(a);
    case Fn::erf: return std::erf(a);
    case Fn::sigmoid: return 1 / (1 + std::exp(-a));
    case Fn::sin: return std::sin(a);
    case Fn::cos: return std::cos(a);
    case Fn::floor: return std::floor(a);
    case Fn::relu: return greater(a, 0);
    case Fn::gelu_tanh: return a * (1 + bend()) / 2;
    case Fn::gelu_tanh_slope:
      return (1 + bend()) / 2 + a * (1 - bend() * bend()) * k * (1 + 3 * 0.044715 * a * a) / 2;
    case Fn::add: return a + b;
    case Fn::sub: return a - b;
    case Fn::mul: return a * b;
    case Fn::div: return a / b;
    case Fn::max: return greater(a, b);
    case Fn::min: return -greater(-a, -b);
    case Fn::pow: return std::pow(a, b);
    case Fn::less: return a < b;
    case Fn::less_equal: return a <= b;
    case Fn::equal: return a == b;
    default: return a != 0 ? b : c;
  }
}

double uniform(uint64_t key, double step, double counter) {
  return random_uniform(random_bits(key, static_cast<uint64_t>(step)),
                        static_cast<uint64_t>(counter));
}

double coarse(uint64_t key, double step, double counter) {
  return random_coarse(key, static_cast<unsigned>(step), static_cast<uint64_t>(counter));
}

// The value of every term at element `at` of `inputs`.
Values evaluate(const Expr& expr, const Values* inputs, size_t at) {
  Values values;
  values.reserve(expr.terms.size());
  for (const Term& term : expr.terms) {
    const auto input = [&](int i) { return inputs[term.args[i]][at]; };
    const auto arg = [&](int i) { return i < arity(term.fn) ? values[term.args[i]] : 0; };
    values.push_back(term.fn == Fn::input            ? static_cast<float>(input(0))
                     : term.fn == Fn::constant       ? term.value
                     : term.fn == Fn::uniform        ? uniform(term.key, input(1), input(0))
                     : term.fn == Fn::coarse_uniform ? coarse(term.key, input(1), input(0))
                                                     : apply(term.fn, arg(0), arg(1), arg(2)));
  }
  return values;
}

double reduce(Reduction reduction, const Values& values) {
  double sum = 0;
  double most = -kInfinity;
  double least = kInfinity;
  for (double value : values) {
    sum += value;
    most = greater(most, value);
    least = -greater(-least, -value);
  }
  if (reduction == Reduction::sum) return sum;
  if (reduction == Reduction::min) return least;
  if (reduction == Reduction::max || !std::isfinite(most)) return most;
  sum = 0;
  for (double value : values) sum += std::exp(value - most);
  return most + std::log(sum);
}

// Calls visit(pixel of y, pixel of x, place in the window) for each pair that a window joins.
template <class Visit>
void sweep(const Extents& x, const Extents& y, Sweep rows, Sweep cols, Visit visit) {
  for (int64_t pixel = 0; pixel < y[0] * y[1] * y[2]; ++pixel) {
    for (int64_t tap = 0; tap < rows.size * cols.size; ++tap) {
      const int64_t row = pixel / y[2] % y[1] * rows.stride - rows.padding + tap / cols.size;
      const int64_t col = pixel % y[2] * cols.stride - cols.padding + tap % cols.size;
      if (row < 0 || row >= x[1] || col < 0 || col >= x[2]) continue;
      visit(pixel, (pixel / y[2] / y[1] * x[1] + row) * x[2] + col, tap);
    }
  }
}

// Matrix number `index` of those that lie one after another in `values`.
auto matrix_at(Values& values, int64_t index, int64_t rows, int64_t cols) {
  using ByRows = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
  return Eigen::Map<ByRows>(values.data() + index * rows * cols, rows, cols);
}

// Works on dense copies of the views. The outputs start as zeros.
struct Reference {
  const Call& call;
  std::vector<Values> in, out;

  const Extents& of_input(int i) const { return call.inputs[i].extents; }
  const Extents& of_output(int i) const { return call.outputs[i].extents; }

  void operator()(const Map& map) {
    const size_t results = map.expr.results.size();
    for (size_t set = 0; set < map.segments; ++set) {
      for (size_t at = 0; at < out[set * results].size(); ++at) {
        const Values values = evaluate(map.expr, in.data() + set * in.size() / map.segments, at);
        for (size_t r = 0; r < results; ++r) {
          out[set * results + r][at] = values[map.expr.results[r]];
        }
      }
    }
  }

  void operator()(const Reduce& kernel) {
    for (size_t row = 0; row < out[0].size(); ++row) {
      Values values;
      for (size_t set = 0; set < kernel.segments; ++set) {
        const Values* inputs = in.data() + set * in.size() / kernel.segments;
        const size_t count = inputs->size() / out[0].size();
        for (size_t i = 0; i < count; ++i) {
          const Values terms = evaluate(kernel.expr, inputs, row * count + i);
          values.push_back(terms[kernel.expr.results[0]]);
          for (size_t r = 1; r < out.size(); ++r)
            out[r][row * count + i] = terms[kernel.expr.results[r]];
        }
      }
      out[0][row] = reduce(kernel.reduction, values);
    }
  }

  void operator()(const Gemm& gemm) {
    const int64_t m = of_input(0)[1], k = of_input(0)[2], n = of_input(1)[2];
    for (int64_t batch = 0; batch < of_output(0)[0]; ++batch) {
      matrix_at(out[0], batch, m, n).noalias() =
          matrix_at(in[0], batch, m, k) * matrix_at(in[1], batch, k, n);
    }
    for (int64_t at = 0; at < out[0].size(); ++at) {
      out[0][at] += (gemm.bias ? in[2][at % n] : 0) + (gemm.addend ? in.back()[at] : 0);
      if (gemm.relu) out[0][at] = greater(out[0][at], 0);
    }
  }

  void operator()(const Convolution& conv) {
    const bool forward = conv.pass == Convolution::Pass::forward;
    const bool to_input = conv.pass == Convolution::Pass::input_gradient;
    const Extents& x = to_input ? of_output(0) : of_input(0);
    const Extents& y = forward ? of_output(0) : of_input(to_input ? 0 : 1);
    sweep(x, y, conv.rows, conv.cols, [&](int64_t y_pixel, int64_t x_pixel, int64_t tap) {
      const auto pixel_of_x = [&](Values& all) { return matrix_at(all, x_pixel, 1, x[3]); };
      const auto pixel_of_y = [&](Values& all) { return matrix_at(all, y_pixel, 1, y[3]); };
      const auto filters = [&](Values& all) { return matrix_at(all, tap, x[3], y[3]); };
      if (forward) {
        pixel_of_y(out[0]) += pixel_of_x(in[0]).lazyProduct(filters(in[1]));
      } else if (to_input) {
        pixel_of_x(out[0]) += pixel_of_y(in[0]).lazyProduct(filters(in[1]).transpose());
      } else {
        filters(out[0]) += pixel_of_x(in[0]).transpose().lazyProduct(pixel_of_y(in[1]));
      }
    });
    for (size_t at = 0; conv.bias && at < out[0].size(); ++at) out[0][at] += in[2][at % y[3]];
  }

  void operator()(const Pool& pool) {
    const bool forward = pool.pass == Pool::Pass::max || pool.pass == Pool::Pass::mean;
    const Extents& x = forward ? of_input(0) : of_output(0);
    const Extents& y = forward ? of_output(0) : of_input(0);
    const auto window = static_cast<double>(pool.rows.size * pool.cols.size);
    if (pool.pass == Pool::Pass::max) std::fill(out[0].begin(), out[0].end(), -kInfinity);
    sweep(x, y, pool.rows, pool.cols, [&](int64_t y_pixel, int64_t x_pixel, int64_t tap) {
      for (int64_t c = 0; c < x[3]; ++c) {
        const int64_t xi = x_pixel * x[3] + c, yi = y_pixel * x[3] + c;
        if (pool.pass == Pool::Pass::mean) out[0][yi] += in[0][xi] / window;
        if (pool.pass == Pool::Pass::mean_gradient) out[0][xi] += in[0][yi] / window;
        if (pool.pass == Pool::Pass::max_gradient && in[1][yi] == tap) out[0][xi] += in[0][yi];
        if (pool.pass == Pool::Pass::max && in[0][xi] > out[0][yi]) {
          out[0][yi] = in[0][xi];
          out[1][yi] = tap;
        }
      }
    });
    if (pool.sums) sum_columns(out[0], out[1]);
  }

  static void sum_columns(const Values& matrix, Values& sums) {
    for (size_t at = 0; at < matrix.size(); ++at) sums[at % sums.size()] += matrix[at];
  }

  // Calls visit(element of the table, element of the picked rows) for each index in the table.
  template <class Visit>
  void pick(const Extents& table, int64_t first, Visit visit) {
    for (int64_t i = 0; i < in[1].size(); ++i) {
      const int64_t row = static_cast<int64_t>(in[1][i]) - first;
      for (int64_t w = 0; row >= 0 && row < table[1] && w < table[2]; ++w) {
        visit((i / of_input(1)[1] * table[1] + row) * table[2] + w, i * table[2] + w);
      }
    }
  }

  void operator()(const Gather& gather) {
    pick(of_input(0), gather.first, [&](int64_t t, int64_t p) { out[0][p] = in[0][t]; });
  }

  void operator()(const ScatterAdd& scatter) {
    if (scatter.addend) out[0] = in[2];
    pick(of_output(0), scatter.first, [&](int64_t t, int64_t p) { out[0][t] += in[0][p]; });
  }

  void operator()(const Scan& scan) {
    const int64_t n = of_input(0)[1], inner = of_input(0)[2];
    for (int64_t lane = 0; lane < of_input(0)[0] * inner; ++lane) {
      double sum = 0;
      for (int64_t i = 0; i < n; ++i) {
        const int64_t at =
            (lane / inner * n + (scan.reverse ? n - 1 - i : i)) * inner + lane % inner;
        out[0][at] = sum += in[0][at];
      }
    }
  }

  void operator()(const LayerNorm& norm) {
    const int64_t width = of_input(0)[1];
    for (int64_t row = 0; row < of_input(0)[0]; ++row) {
      const double* x = in[0].data() + row * width;
      double mean = 0, variance = 0;
      for (int64_t i = 0; norm.centered && i < width; ++i) mean += x[i] / width;
      for (int64_t i = 0; i < width; ++i) variance += (x[i] - mean) * (x[i] - mean) / width;
      if (norm.centered) out[1][row] = mean;
      const double scale = out.back()[row] = 1 / std::sqrt(variance + norm.epsilon);
      for (int64_t i = 0; i < width; ++i) {
        out[0][row * width + i] = (x[i] - mean) * scale * in[1][i] + (norm.centered ? in[2][i] : 0);
      }
    }
  }

  void operator()(const LayerNormGradient& kernel) {
    const int64_t width = of_input(0)[1];
    for (int64_t row = 0; row < of_input(0)[0]; ++row) {
      const double* dy = in[0].data() + row * width;
      const double mean = kernel.centered ? in[3][row] : 0, scale = in[3 + kernel.centered][row];
      const auto unit = [&](int64_t i) { return (in[1][row * width + i] - mean) * scale; };
      double shift = 0, stretch = 0;
      for (int64_t i = 0; i < width; ++i) {
        if (kernel.centered) shift += dy[i] * in[2][i] / width;
        stretch += dy[i] * in[2][i] * unit(i) / width;
        if (!kernel.frozen) out[1][i] += dy[i] * unit(i);
        if (!kernel.frozen && kernel.centered) out[2][i] += dy[i];
      }
      for (int64_t i = 0; i < width; ++i) {
        out[0][row * width + i] = scale * (dy[i] * in[2][i] - shift - unit(i) * stretch);
        if (kernel.addend) out[0][row * width + i] += in.back()[row * width + i];
      }
    }
    if (kernel.sums) sum_columns(out[0], out.back());
  }

  void operator()(const CrossEntropy& /*kernel*/) {
    const int64_t classes = of_input(0)[1];
    for (int64_t row = 0; row < of_input(0)[0]; ++row) {
      const Values logits(in[0].begin() + row * classes, in[0].begin() + (row + 1) * classes);
      const double total = out[0][row] = reduce(Reduction::log_sum_exp, logits);
      for (int64_t c = 0; c < classes; ++c) {
        const bool named = in[1][row] == c;
        if (named) out[0][row] -= logits[c];
        out[1][row * classes + c] = (std::exp(logits[c] - total) - named) * in[2][row];
      }
    }
  }

  // The place of `index` in input `i`, which repeats along its dimensions of extent 1.
  int64_t repeating(int i, const Extents& index) const {
    int64_t at = 0;
    for (size_t d = 0; d < index.size(); ++d) at = at * of_input(i)[d] + index[d] % of_input(i)[d];
    return at;
  }

  // The gradients start from q, k and v again; they do not read the stored out and log_sum_exp.
  void operator()(const Attention& kernel) {
    using enum Attention::Pass;
    const int64_t heads = of_input(0)[1], queries = of_input(0)[2], depth = of_input(0)[3];
    const int64_t key_heads = of_input(1)[1], keys = of_input(1)[2];
    const int starts = kernel.pass == forward ? 3 : 6, ends = starts + kernel.starts;
    const int bias = ends + kernel.ends;
    const auto dot = [&](const Values& a, int64_t i, const Values& b, int64_t j) {
      double sum = 0;
      for (int64_t d = 0; d < depth; ++d) sum += a[i * depth + d] * b[j * depth + d];
      return sum;
    };
    const auto add = [&](Values& a, int64_t i, double weight, const Values& b, int64_t j) {
      for (int64_t d = 0; d < depth; ++d) a[i * depth + d] += weight * b[j * depth + d];
    };
    for (int64_t q = 0; q < in[0].size() / depth; ++q) {
      const int64_t batch = q / queries / heads, head = q / queries % heads, query = q % queries;
      const int64_t key0 = (batch * key_heads + head / (heads / key_heads)) * keys;
      const int64_t bias0 = kernel.bias ? repeating(bias, {batch, head, query, 0}) : 0;
      const double start = kernel.starts ? in[starts][repeating(starts, {batch, query})] : 0;
      const double end = kernel.ends ? in[ends][repeating(ends, {batch, query})] : kInfinity;
      std::vector<int64_t> seen;
      Values weight;
      for (int64_t j = 0; j < keys; ++j) {
        const int64_t age = kernel.first_query + query - j;
        if ((kernel.causal && age < 0) || (kernel.window > 0 && age >= kernel.window)) continue;
        const double added = kernel.bias ? in[bias][bias0 + j] : 0;
        if (j < start || j >= end || added == -kInfinity) continue;
        seen.push_back(j);
        weight.push_back(kernel.scale * dot(in[0], q, in[1], key0 + j) + added);
      }
      const double total = seen.empty() ? 0 : reduce(Reduction::log_sum_exp, weight);
      Values kept(seen.size(), 1), slope(seen.size());
      double mean_slope = 0;
      for (size_t s = 0; s < seen.size(); ++s) {
        weight[s] = std::exp(weight[s] - total);
        if (kernel.dropout > 0) {
          const double draw =
              coarse(kernel.key, in.back()[0], in[in.size() - 2][q * keys + seen[s]]);
          kept[s] = draw >= kernel.dropout ? 1 / (1.0 - kernel.dropout) : 0;
        }
        if (kernel.pass != forward) slope[s] = kept[s] * dot(in[5], q, in[2], key0 + seen[s]);
        if (kernel.pass == forward) add(out[0], q, weight[s] * kept[s], in[2], key0 + seen[s]);
        mean_slope += weight[s] * slope[s];
      }
      if (kernel.pass == forward) out[1][q] = total;
      for (size_t s = 0; s < seen.size(); ++s) {
        const double score_slope = weight[s] * (slope[s] - mean_slope);
        if (kernel.pass == bias_gradient) out[0][bias0 + seen[s]] += score_slope;
        if (kernel.pass != gradient) continue;
        add(out[0], q, kernel.scale * score_slope, in[1], key0 + seen[s]);
        add(out[1], key0 + seen[s], kernel.scale * score_slope, in[0], q);
        add(out[2], key0 + seen[s], weight[s] * kept[s], in[5], q);
      }
    }
  }
};

}  // namespace

std::vector<int64_t> places_of(const View& view) {
  std::vector<int64_t> places{view.offset};
  for (int d = 0; d < view.rank(); ++d) {
    std::vector<int64_t> finer;
    for (int64_t place : places) {
      for (int64_t i = 0; i < view.extents[d]; ++i) finer.push_back(place + i * view.strides[d]);
    }
    places = std::move(finer);
  }
  return places;
}

std::vector<Values> reference(const Call& call, const std::vector<Values>& buffers) {
  Reference work{call};
  for (const View& view : call.inputs) {
    Values& values = work.in.emplace_back();
    for (int64_t place : places_of(view)) {
      values.push_back(view.is_counter() ? static_cast<double>(place)
                                         : buffers[view.buffer].at(place));
    }
  }
  for (const View& view : call.outputs) work.out.emplace_back(view.elements());
  std::visit(work, call.kernel);
  return std::move(work.out);
}

}  // namespace weft::test
