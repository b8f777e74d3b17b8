#include "tests/kernels/cases.h"

#include <limits>
#include <map>

#include "tests/kernels/attention_cases.h"

namespace weft::test {
namespace {

using namespace kernels;
using enum DType;

Cases gemm_cases() {
  Cases cases;
  // batch, m, k, n
  const std::vector<Extents> sizes{{1, 1, 1, 1},     {1, 5, 0, 7},     {3, 13, 9, 50},
                                   {1, 64, 50, 10},  {1, 10, 64, 130}, {2, 31, 17, 20},
                                   {1, 1, 300, 70},  {1, 70, 33, 1},   {1, 32, 64, 96},
                                   {1, 19, 801, 67}, {1, 530, 6, 35},  {1, 7, 5, 1100}};
  int turn = 0;
  for (const Extents& s : sizes) {
    for (int variant = 0; variant < 6; ++variant, ++turn) {
      const bool flip_a = (variant + turn / 6) % 2 != 0, flip_b = (variant & 2) != 0;
      const DType type = variant < 4 ? f32 : bf16, result = variant < 5 ? f32 : bf16;
      const Gemm gemm{turn % 5 < 2, turn % 7 < 3, turn % 11 < 4};
      const int64_t gap = turn % 13 < 5 ? 3 : 0, offset = gap / 3;
      Builder b(cases, fmt::format("gemm/{}_{}", label(s), variant), gemm);
      Placing right{{0, flip_b ? 2 : 1, flip_b ? 1 : 2}, gap, offset};
      if (turn % 4 == 3) right.order.erase(right.order.begin());
      b.in(type, {s[0], s[1], s[2]}, {{0, flip_a ? 2 : 1, flip_a ? 1 : 2}, gap, offset}, {});
      b.in(type, {s[0], s[2], s[3]}, right, {});
      const Extents e{s[0], s[1], s[3]};
      const Placing placing{{turn % 2, 1 - turn % 2, 2}, gap, offset};
      if (gemm.bias) b.offset(offset).in(result, {s[3]});
      if (gemm.addend) b.in(result, e, placing, {});
      gemm.addend&& turn % 3 != 0 ? b.out_in_place(gemm.bias ? 3 : 2) : b.out(result, e, placing);
    }
  }
  Builder(cases, "gemm/large", Gemm{true, false, true})
      .in(f32, {1, 130, 420})
      .in(f32, {1, 420, 140})
      .in(f32, {140})
      .out(f32, {1, 130, 140});
  return cases;
}

struct Window {
  Extents x, y;
  Sweep rows, cols;
};

Cases convolution_cases() {
  const std::vector<Window> windows{{{3, 28, 28, 1}, {3, 24, 24, 20}, {5}, {5}},
                                    {{3, 12, 12, 20}, {3, 8, 8, 50}, {5}, {5}},
                                    {{2, 7, 9, 3}, {2, 7, 9, 5}, {3, 1, 1}, {3, 1, 1}},
                                    {{2, 11, 8, 2}, {2, 6, 3, 17}, {3, 2, 1}, {2, 3, 0}},
                                    {{1, 12, 10, 4}, {1, 4, 6, 3}, {3, 2, -2}, {2, 1, -1}},
                                    {{2, 4, 5, 70}, {2, 4, 5, 67}, {1}, {1}},
                                    {{1, 2, 3, 2}, {1, 7, 4, 2}, {2, 1, 3}, {4, 1, 2}},
                                    {{5, 9, 4, 3}, {5, 3, 2, 1}, {1, 3}, {3}},
                                    // These two suit Winograd's way on CPUs.
                                    {{2, 7, 6, 33}, {2, 7, 6, 70}, {3, 1, 1}, {3, 1, 1}},
                                    {{3, 8, 5, 65}, {3, 4, 7, 32}, {3, 1, -1}, {3, 1, 3}},
                                    {{0, 5, 5, 2}, {0, 3, 3, 4}, {3}, {3}},
                                    {{2, 5, 5, 0}, {2, 3, 3, 4}, {3}, {3}},
                                    {{2, 5, 5, 2}, {2, 3, 3, 0}, {3}, {3}},
                                    {{2, 0, 5, 2}, {2, 1, 3, 4}, {3, 1, 1}, {3}},
                                    {{2, 2, 5, 2}, {2, 0, 3, 4}, {3}, {3}}};
  Cases cases;
  int turn = 0;
  for (const auto& [x, y, rows, cols] : windows) {
    const Extents w{rows.size, cols.size, x[3], y[3]};
    for (DType type : {f32, bf16}) {
      using enum Convolution::Pass;
      const bool bias = ++turn % 3 != 0;
      const std::string name =
          fmt::format("convolution/{}_{}_{}", name_of(type), label(x), label(y));
      Builder b(cases, name + "_forward", Convolution{forward, rows, cols, bias});
      b.offset(turn % 3).in(type, x).in(type, w).out(type, y);
      if (bias) b.in(type, {y[3]});
      Builder(cases, name + "_input", Convolution{input_gradient, rows, cols})
          .offset(turn % 3)
          .in(type, y)
          .in(type, w)
          .out(type, x);
      Builder(cases, name + "_filter", Convolution{filter_gradient, rows, cols})
          .offset(turn % 3)
          .in(type, x)
          .in(type, y)
          .out(turn % 4 == 0 ? type : f32, w);
    }
  }
  return cases;
}

Cases pool_cases() {
  const std::vector<Window> windows{{{5, 24, 24, 20}, {5, 12, 12, 20}, {2, 2}, {2, 2}},
                                    {{2, 9, 7, 50}, {2, 4, 3, 50}, {2, 2}, {2, 2}},
                                    {{2, 7, 8, 3}, {2, 4, 8, 3}, {3, 2, 1}, {3, 1, 1}},
                                    {{1, 11, 9, 17}, {1, 3, 4, 17}, {2, 3, -2}, {3, 2, -1}},
                                    {{3, 5, 6, 1}, {3, 1, 1, 1}, {5}, {6}},
                                    {{2, 1, 4, 3}, {2, 0, 2, 3}, {2, 2}, {2, 2}}};
  Cases cases;
  for (const auto& [x, y, rows, cols] : windows) {
    for (DType type : {f32, bf16}) {
      using enum Pool::Pass;
      const std::string name = fmt::format("pool/{}_{}", name_of(type), label(x));
      Builder(cases, name + "_max", Pool{max, rows, cols})
          .in(type, x, {-5, 3, true})
          .out(type, y)
          .out(i32, y);
      Builder(cases, name + "_max_gradient", Pool{max_gradient, rows, cols})
          .offset(1)
          .in(type, y)
          .in(i32, y, {0, 1.0 * rows.size * cols.size})
          .out(type, x);
      Builder(cases, name + "_mean", Pool{mean, rows, cols}).offset(1).in(type, x).out(f32, y);
      Builder(cases, name + "_mean_gradient", Pool{mean_gradient, rows, cols})
          .in(f32, y)
          .out(type, x);
      Builder(cases, name + "_gradient_with_sums", Pool{max_gradient, rows, cols, true})
          .in(type, y, {-9, 9, true})
          .in(i32, y, {0, 1.0 * rows.size * cols.size})
          .out(type, x)
          .out(f32, {x[3]});
    }
  }
  Builder(cases, "pool/sums_of_many_channels",
          Pool{Pool::Pass::mean_gradient, {2, 2}, {2, 2}, true})
      .in(f32, {2, 2, 3, 300})
      .out(f32, {2, 4, 6, 300})
      .out(f32, {300});
  return cases;
}

Cases index_cases() {
  Cases cases;
  // group, row, n, width
  for (const Extents& s : {Extents{1, 50, 300, 130},
                           {64, 10, 1, 1},
                           {3, 7, 11, 5},
                           {2, 0, 4, 3},
                           {2, 4, 0, 3},
                           {1, 2, 700, 16},
                           {2, 700, 400, 9}}) {
    for (int variant = 0; variant < 3; ++variant) {
      const DType type = variant == 1 ? bf16 : f32;
      const Extents table{s[0], s[1], s[3]}, index{s[0], s[2]}, picked{s[0], s[2], s[3]};
      const Placing placing = variant == 2 ? Placing{{2, 0, 1}, 1, 1} : row_major(3);
      const Placing of_index = variant == 2 ? Placing{{1}, 0, 1, 2} : row_major(2);
      const int64_t first = variant * 5;
      const Fill rows{first - 2.0, first + s[1] + 2.0};
      const std::string name = fmt::format("index/{}_{}", label(s), variant);
      Builder(cases, name + "_gather", Gather{first})
          .in(f32, table, placing, {})
          .in(i32, index, of_index, rows)
          .out(type, picked, placing);
      Builder(cases, name + "_scatter", ScatterAdd{first})
          .in(type, picked, placing, {})
          .in(i32, index, of_index, rows)
          .out(f32, table, placing);
      Builder adding(cases, name + "_scatter_onto", ScatterAdd{first, true});
      adding.in(type, picked, placing, {})
          .in(i32, index, of_index, rows)
          .in(f32, table, placing, {});
      variant == 1 ? adding.out(f32, table, placing) : adding.out_in_place(2);
    }
  }
  return cases;
}

Cases scan_cases() {
  Cases cases;
  for (const Extents& e : {Extents{1, 1, 1}, {3, 700, 1}, {2, 19, 37}, {70, 5, 4}}) {
    for (DType type : {f32, bf16}) {
      for (bool reverse : {false, true}) {
        Builder(cases, fmt::format("scan/{}_{}_{}", name_of(type), label(e), reverse),
                Scan{reverse})
            .offset(1)
            .in(type, e)
            .out(type, e);
      }
    }
  }
  return cases;
}

// `variant` has a bit for each of the gradient's options: the addend, the sums and a frozen gain.
void add_rms_norm(Cases& cases, DType type, const Extents& e, int variant) {
  const Extents rows{e[0]}, width{e[1]};
  const std::string name = fmt::format("layer_norm/rms_{}_{}", name_of(type), label(e));
  Builder(cases, name, LayerNorm{.epsilon = 1e-5F, .centered = false})
      .offset(e[1] % 2)
      .in(type, e, {-2, 5})
      .in(type, width)
      .out(type, e)
      .out(f32, rows);
  const LayerNormGradient kernel{(variant & 1) != 0, (variant & 2) != 0, false, (variant & 4) != 0};
  Builder b(cases, fmt::format("{}_gradient_{}", name, variant), kernel);
  b.offset(e[1] % 2).in(type, e).in(type, e).in(type, width).in(f32, rows, {0.5, 2}).out(type, e);
  if (kernel.addend) b.in(type, e);
  if (!kernel.frozen) b.out(f32, width);
  if (kernel.sums) b.out(f32, width);
}

Cases layer_norm_cases() {
  Cases cases;
  for (const Extents& e :
       {Extents{1, 3}, {0, 8}, {5, 37}, {300, 256}, {3, 1601}, {45, 768}, {5, 4104}, {3, 16500}}) {
    for (DType type : {f32, bf16}) {
      const Extents rows{e[0]}, width{e[1]};
      const DType of_gain = e[1] == 37 ? type : f32;
      const std::string name = fmt::format("layer_norm/{}_{}", name_of(type), label(e));
      Builder(cases, name, LayerNorm{1e-5F})
          .offset(e[1] % 2)
          .in(type, e, {8, 12})
          .in(of_gain, width)
          .in(of_gain, width)
          .out(type, e)
          .out(f32, rows)
          .out(f32, rows);
      Builder(cases, name + "_gradient", LayerNormGradient{})
          .offset(e[1] % 2)
          .in(type, e)
          .in(type, e)
          .in(of_gain, width)
          .in(f32, rows)
          .in(f32, rows, {0.5, 2})
          .out(type, e)
          .out(of_gain, width)
          .out(of_gain, width);
      Builder(cases, name + "_gradient_with_more", LayerNormGradient{true, true})
          .in(type, e)
          .in(type, e)
          .in(type, width)
          .in(f32, rows)
          .in(f32, rows, {0.5, 2})
          .in(type, e)
          .out(type, e)
          .out(f32, width)
          .out(f32, width)
          .out(f32, width);
    }
  }
  add_rms_norm(cases, f32, {0, 8}, 0);
  add_rms_norm(cases, f32, {5, 37}, 3);
  add_rms_norm(cases, f32, {300, 256}, 1);
  add_rms_norm(cases, f32, {3, 16500}, 4);
  add_rms_norm(cases, bf16, {45, 576}, 6);
  add_rms_norm(cases, bf16, {9, 4096}, 5);
  add_rms_norm(cases, bf16, {5, 8200}, 0);
  Builder(cases, "layer_norm/frozen_gradient", LayerNormGradient{.frozen = true})
      .in(f32, {70, 50})
      .in(f32, {70, 50})
      .in(f32, {50})
      .in(f32, {70})
      .in(f32, {70}, {0.5, 2})
      .out(f32, {70, 50});
  return cases;
}

Cases cross_entropy_cases() {
  Cases cases;
  for (const Extents& e : {Extents{1, 1}, {64, 10}, {19, 256}, {7, 1027}, {2, 50257}}) {
    for (DType type : {f32, bf16}) {
      // Aligned rows with padding between them, as a classifier lays them out, and then any rows.
      const Placing placing =
          row_major(2, type == bf16 ? 64 - e[1] % 64 : 0, e[1] == 1027 && type == f32);
      Builder(cases, fmt::format("cross_entropy/{}_{}", name_of(type), label(e)), CrossEntropy{})
          .in(type, e, placing, {-9, 12})
          .in(i32, {e[0]}, {-1, e[1] + 1.0})
          .in(f32, {e[0]}, {.low = 0, .high = 2, .zeros = 0.1})
          .out(f32, {e[0]})
          .out_in_place(0);
    }
  }
  constexpr double kMasked = -std::numeric_limits<double>::infinity();
  Builder(cases, "cross_entropy/edges", CrossEntropy{})
      .in(f32, {3, 5}, {.cycle = {kMasked, 900, 899, -900, kMasked}})
      .in(i32, {3}, {.cycle = {1, 2, 3}})
      .in(f32, {3})
      .out(f32, {3})
      .out_in_place(0);
  return cases;
}

const std::map<std::string, Cases (*)()>& tables() {
  static const std::map<std::string, Cases (*)()> kTables{{"map", map_cases},
                                                          {"reduce", reduce_cases},
                                                          {"gemm", gemm_cases},
                                                          {"convolution", convolution_cases},
                                                          {"pool", pool_cases},
                                                          {"index", index_cases},
                                                          {"scan", scan_cases},
                                                          {"layer_norm", layer_norm_cases},
                                                          {"cross_entropy", cross_entropy_cases},
                                                          {"attention", attention_cases},
                                                          {"skipped_tiles", skipping_cases}};
  return kTables;
}

}  // namespace

std::vector<std::string> kernel_families() {
  std::vector<std::string> names;
  for (const auto& table : tables()) names.push_back(table.first);
  return names;
}

std::vector<KernelCase> kernel_cases(const std::string& family) {
  Cases cases = tables().at(family)();
  // No call is made whose outputs are all empty.
  std::erase_if(cases, [](const KernelCase& test) {
    int64_t elements = 0;
    for (const View& view : test.call.outputs) elements += view.elements();
    return elements == 0;
  });
  return cases;
}

}  // namespace weft::test
