#include "runtime/ops/formula.h"

#include <algorithm>
#include <numbers>

namespace weft {
namespace {

using kernels::Fn;
using Slope = std::optional<Scalar>;

// g times the derivative of y = fn(a, b, c) by argument `which`. It is written in y wherever that
// is possible, since y is kept for the next op anyway.
Slope pull_back(Fn fn, int which, const Scalars& args, Scalar y, Scalar g) {
  const Scalar a = args.front();
  const Scalar b = args.back();
  switch (fn) {
    case Fn::neg: return -g;
    case Fn::abs: return g * ((0 < a) - (a < 0));
    case Fn::exp: return g * y;
    case Fn::log: return g / a;
    case Fn::sqrt: return g * 0.5 / y;
    case Fn::tanh: return g * (1 - y * y);
    case Fn::erf: return g * (2 * std::numbers::inv_sqrtpi) * exp(-(a * a));
    case Fn::sigmoid: return g * y * (1 - y);
    case Fn::sin: return g * call(Fn::cos, {a});
    case Fn::cos: return -g * call(Fn::sin, {a});
    case Fn::relu: return select(0 < y, g, 0);
    case Fn::gelu_tanh: return g * call(Fn::gelu_tanh_slope, {a});
    case Fn::add: return g;
    case Fn::sub: return which == 0 ? g : -g;
    case Fn::mul: return g * args[1 - which];
    case Fn::div: return which == 0 ? g / b : -g * y / b;
    case Fn::max:
    case Fn::min: return select(equals(args[which], y), select(equals(a, b), g * 0.5, g), 0);
    case Fn::pow: return which == 0 ? g * b * call(Fn::pow, {a, b - 1}) : g * y * log(a);
    case Fn::select:
      if (which == 0) return std::nullopt;
      return which == 1 ? select(a, g, 0) : select(a, 0, g);
    default: return std::nullopt;
  }
}

void accumulate(Slope& total, const Slope& part) {
  if (part) total = total ? *total + *part : *part;
}

}  // namespace

Scalar call(Fn fn, const Scalars& args) {
  kernels::Expr& expr = *std::ranges::find_if(args, [](Scalar a) { return a.expr; })->expr;
  const auto last = [&] { return static_cast<int>(expr.terms.size()) - 1; };
  kernels::Term term{fn};
  for (size_t i = 0; i < args.size(); ++i) {
    if (args[i].expr == nullptr)
      expr.terms.push_back({.fn = Fn::constant, .value = args[i].number});
    term.args[i] = args[i].expr == nullptr ? last() : args[i].term;
  }
  expr.terms.push_back(term);
  return {expr, last()};
}

std::vector<Slope> differentiate(kernels::Expr& expr, int inputs, Scalar seed) {
  const int result = expr.results.front();
  std::vector<Slope> of_term(result + 1);
  std::vector<Slope> of_input(inputs);
  of_term[result] = seed;
  for (int t = result; t >= 0; --t) {
    const Slope slope = of_term[t];
    if (!slope) continue;
    const kernels::Term term = expr.terms[t];
    if (term.fn == Fn::input) accumulate(of_input[term.args[0]], slope);
    Scalars args;
    for (int i = 0; i < arity(term.fn); ++i) args.emplace_back(expr, term.args[i]);
    for (int i = 0; i < arity(term.fn); ++i) {
      accumulate(of_term[term.args[i]], pull_back(term.fn, i, args, {expr, t}, *slope));
    }
  }
  return of_input;
}

}  // namespace weft
