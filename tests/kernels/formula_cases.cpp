// The cases of the two kernels that evaluate a formula: Map and Reduce.
#include <limits>

#include "tests/kernels/builder.h"

namespace weft::test {
namespace {

using namespace kernels;
using enum DType;

constexpr double kInf = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

Expr formula_of(Fn fn) {
  Expr expr;
  for (int i = 0; i < arity(fn); ++i) expr.terms.push_back({Fn::input, {i}});
  expr.terms.push_back({fn, {0, arity(fn) > 1 ? 1 : 0, arity(fn) > 2 ? 2 : 0}});
  expr.results = {arity(fn)};
  return expr;
}

// Of weight, velocity, gradient and rate: the new weight and velocity.
Expr momentum() {
  return {{{Fn::input, {0}},
           {Fn::input, {1}},
           {Fn::input, {2}},
           {Fn::input, {3}},
           {Fn::constant, {}, 0.9F},
           {Fn::mul, {1, 4}},
           {Fn::add, {5, 2}},
           {Fn::sqrt, {3}},
           {Fn::mul, {7, 6}},
           {Fn::sub, {0, 8}}},
          {9, 6}};
}

void add_functions(Cases& cases) {
  for (int f = static_cast<int>(Fn::neg); f <= static_cast<int>(Fn::select); ++f) {
    const auto fn = static_cast<Fn>(f);
    const std::string name = std::string("map/") + name_of(fn);
    const bool positive = fn == Fn::log || fn == Fn::sqrt || fn == Fn::pow;
    Builder plain(cases, name, Map{formula_of(fn)});
    for (int i = 0; i < arity(fn); ++i) {
      plain.in(f32, {1031}, {positive && i == 0 ? 0.01 : -6, 6, fn >= Fn::less});
    }
    plain.out(f32, {1031});

    // Cycles of coprime lengths meet in every combination.
    std::vector<std::vector<double>> edges{
        {kNan, 0, 1, -1, 30, -30, 200, -200, 1e-20, 0.5, -2}, {kNan, 0, 2, -1, 0.5}, {kNan, 3}};
    if (fn == Fn::pow) edges = {{kNan, 0, 2, -2, 0.25}, {2, -1, 0.5, 3}};
    if (fn != Fn::gelu_tanh && fn != Fn::gelu_tanh_slope && fn != Fn::pow) {
      edges[0].insert(edges[0].end(), {kInf, -kInf});
    }
    Builder edge(cases, name + "_edges", Map{formula_of(fn)});
    for (int i = 0; i < arity(fn); ++i) edge.in(f32, {130}, {.cycle = edges[i]});
    edge.out(f32, {130});
  }
}

void add_placings(Cases& cases) {
  const Map add{formula_of(Fn::add)};
  const Map copy{identity_expr()};
  for (DType type : {f32, bf16}) {
    const auto start = [&](const char* name, const Extents& e, const Map& map) {
      return Builder(cases, fmt::format("map/{}_{}_{}", name, name_of(type), label(e)), map);
    };
    for (const Extents& e : {Extents{}, {1}, {7}, {4096}, {40003}, {3, 1, 5}}) {
      start("dense", e, add).in(type, e).in(f32, e).out(type, e);
      start("unaligned", e, add).offset(1).in(type, e).offset(3).in(type, e).out(f32, e);
      start("in_place", e, add).in(type, e).in(f32, e, {}, {}).out_in_place(0);
    }
    for (const Extents& e : {Extents{1700, 20}, {3, 2100}, {67, 130}, {300, 3}, {16, 64}}) {
      start("row", e, add).in(type, e).in(f32, e, {{1}}, {}).out(type, e);
      start("column", e, add).in(type, e).in(type, e, {{0}}, {}).out(f32, e);
      start("gaps", e, add).in(type, e, {{0, 1}, 3, 1}, {}).in(f32, e).out(type, e, {{0, 1}, 5});
      start("transpose", e, copy).in(type, e, {{1, 0}}, {}).out(type, e);
      start("steps", e, add)
          .in(type, e, {{0, 1}, 0, 0, 2}, {})
          .in(f32, e, {{1, 0}}, {})
          .out(type, e, {{1, 0}, 1, 0, 3});
    }
    const Extents e{3, 5, 4, 33};
    start("permute", e, copy).in(type, e, {{0, 2, 1, 3}}, {}).out(f32, e);
    start("mixed", e, add).in(type, e, {{3, 1}}, {}).in(f32, e, {{2, 0, 3}, 1}, {}).out(type, e);
    const Extents deep{2, 3, 2, 2, 3, 2, 2, 3};
    start("deep", deep, copy).in(f32, deep, {{7, 6, 5, 4, 3, 2, 1, 0}}, {}).out(type, deep);
    start("to_integer", e, copy).in(type, e, {-99, 99, true}).out(i32, e);
    start("from_integer", e, copy).in(i32, e, {-1e6, 1e6}).out(type, e);
    start("edges", e, copy).in(f32, e, {.cycle = {kNan, kInf, -kInf, 0, 1}}).out(type, e);
    start("fill", e, Map{{{{Fn::constant, {}, 2.5F}}, {0}}}).out(type, e, row_major(4, 2));
  }
}

}  // namespace

Cases map_cases() {
  Cases cases;
  add_functions(cases);
  add_placings(cases);
  const Map draw{{{{Fn::uniform, {0, 1}, 0, 0x123456789ABCDEF}}, {0}}};
  const Map coarse{{{{Fn::coarse_uniform, {0, 1}, 0, 0x123456789ABCDEF}}, {0}}};
  for (const Extents& e : {Extents{37, 21}, {2, 1500}}) {
    Builder(cases, "map/counter_" + label(e), Map{formula_of(Fn::sub)})
        .counter(e, {1, 0}, 5)
        .counter(e, {2000, 1}, 0)
        .out(i32, e);
    for (int64_t offset : {int64_t{3}, (int64_t{1} << 32) - 100}) {
      Builder(cases, fmt::format("map/uniform_{}_{}", label(e), offset), draw)
          .counter(e, {1500, 1}, offset)
          .in(i32, e, {}, {1, 1000})
          .out(f32, e);
    }
    // Counters in whole groups of eight, across the groups, and far apart.
    for (const Extents& count :
         {Extents{1504, 1, 0}, {1501, 1, (int64_t{1} << 35) - 100}, {1, 40, 3}}) {
      Builder(cases, fmt::format("map/coarse_{}_{}", label(e), label(count)), coarse)
          .counter(e, {count[0], count[1]}, count[2])
          .in(i32, e, {}, {1, 1000})
          .out(f32, e, row_major(2, 8 - e[1] % 8));
    }
    Builder(cases, "map/swap_" + label(e), Map{{{{Fn::input, {0}}, {Fn::input, {1}}}, {1, 0, 1}}})
        .in(f32, e)
        .in(f32, e)
        .out_in_place(0)
        .out_in_place(1)
        .out(bf16, e);
    // The first result overwrites an input that the second still needs.
    const Expr late{{{Fn::input, {0}}, {Fn::neg, {0}}, {Fn::exp, {1}}, {Fn::mul, {2, 0}}},
                    {1, 3, 3}};
    Builder(cases, "map/late_read_" + label(e), Map{late})
        .in(f32, e)
        .out_in_place(0)
        .out(f32, e)
        .out(f32, e);
  }
  for (const Extents& sizes : {Extents{5000}, {1, 20, 0, 33001, 512, 7}, Extents(70, 9)}) {
    Builder step(cases, fmt::format("map/segments_{}", sizes.size()),
                 Map{momentum(), static_cast<int>(sizes.size())});
    for (size_t s = 0; s < sizes.size(); ++s) {
      const Extents e{sizes[s]};
      step.offset(s % 3).in(f32, e).in(f32, e).in(f32, e).in(f32, e, {}, {0.1, 1});
      step.out_in_place(4 * s).out_in_place(4 * s + 1);
    }
  }
  return cases;
}

Cases reduce_cases() {
  Cases cases;
  using enum Reduction;
  for (Reduction reduction : {sum, max, min, log_sum_exp}) {
    const auto start = [&](const char* name, const Extents& e, int reduced, Expr expr) {
      return Builder(cases,
                     fmt::format("reduce/{}_{}_{}", static_cast<int>(reduction), name, label(e)),
                     Reduce{std::move(expr), reduction, reduced});
    };
    const Expr same = identity_expr(), product = formula_of(Fn::mul);
    for (const Extents& e : {Extents{1, 1}, {5, 0}, {64, 10}, {20, 2101}, {1100, 33}, {3, 256}}) {
      start("rows", e, 1, same).in(f32, e, {-20, 30}).out(f32, {e[0]});
      start("columns", e, 1, same).in(f32, e, {{1, 0}}, {-20, 30}).out(f32, {e[0]});
      start("all", e, 2, product)
          .offset(1)
          .in(bf16, e, {0, 1})
          .in(f32, e, {{0}}, {0, 3})
          .out(f32, {});
      start("gaps", e, 1, product)
          .in(f32, e, {{1, 0}, 3}, {})
          .in(bf16, e, {{1}}, {})
          .out(bf16, {e[0]}, {{0}, 0, 1, 2});
    }
    const Extents e{3, 7, 5, 19};
    start("middle", e, 2, same).in(f32, e, {{2, 0, 3, 1}}, {}).out(f32, {3, 7}, {{1, 0}});
    start("split", e, 2, product)
        .in(f32, e, {{2, 0, 1, 3}}, {})
        .counter(e, {1, 0, 0, 1}, 0)
        .out(f32, {3, 7});
    for (const Placing& placing : {Placing{{0, 1}}, Placing{{1, 0}}}) {
      for (const std::vector<double>& cycle : {std::vector{-kInf},
                                               {-kInf, 500, 499, -kInf, 2},
                                               {1, 2, 3, 4, 5, 6, kNan, 7, 8, 9, 10}}) {
        const Extents few{9, 4};
        start("edges", few, 1, same).in(f32, few, placing, {.cycle = cycle}).out(f32, {9});
      }
    }
  }
  Builder(cases, "reduce/long", Reduce{identity_expr(), sum, 1})
      .in(f32, {300007}, {.cycle = {0.1}})
      .out(f32, {});
  Builder(cases, "reduce/long_columns", Reduce{identity_expr(), sum, 1})
      .in(f32, {3, 70001}, {{1, 0}}, {.cycle = {0.1}})
      .out(f32, {3});
  // The product is stored, and its square is summed.
  const Expr storing{{{Fn::input, {0}}, {Fn::input, {1}}, {Fn::mul, {0, 1}}, {Fn::mul, {2, 2}}},
                     {3, 2}};
  for (const Extents& e : {Extents{5, 3}, {500, 64}, {1030, 77}}) {
    for (const Placing& placing : {Placing{{0, 1}}, Placing{{1, 0}}}) {
      Builder b(cases, fmt::format("reduce/storing_{}_{}", label(e), placing.order[0]),
                Reduce{storing, sum, 1});
      const DType type = e[0] == 500 ? bf16 : f32;
      b.in(type, e, placing, {}).in(f32, e, {{0}}, {}).out(f32, {e[0]});
      e[0] == 5 ? b.out(type, e, placing) : b.out_in_place(0);
    }
  }
  Builder(cases, "reduce/integer", Reduce{identity_expr(), min, 1})
      .in(i32, {6, 50}, {-500, 500})
      .out(i32, {6});
  for (const Extents& sizes : {Extents{0, 0}, {1, 20, 0, 33001, 512, 7}, Extents(70, 9)}) {
    Builder norm(cases, fmt::format("reduce/segments_{}", sizes.size()),
                 Reduce{{{{Fn::input}, {Fn::mul}}, {1}}, sum, 1, static_cast<int>(sizes.size())});
    for (int64_t size : sizes) norm.offset(size % 3).in(f32, {size});
    norm.out(f32, {});
  }
  return cases;
}

}  // namespace weft::test
