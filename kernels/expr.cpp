#include "kernels/expr.h"

#include "layouts/messages.h"

namespace weft::kernels {

const char* name_of(Fn fn) {
  constexpr std::array kNames = {"input",      "constant",
                                 "uniform",    "coarse_uniform",
                                 "neg",        "abs",
                                 "exp",        "log",
                                 "sqrt",       "tanh",
                                 "erf",        "sigmoid",
                                 "sin",        "cos",
                                 "floor",      "relu",
                                 "gelu_tanh",  "gelu_tanh_slope",
                                 "add",        "sub",
                                 "mul",        "div",
                                 "max",        "min",
                                 "pow",        "less",
                                 "less_equal", "equal",
                                 "select"};
  static_assert(kNames.size() == static_cast<size_t>(Fn::select) + 1);
  return kNames[static_cast<size_t>(fn)];
}

std::string to_string(const Expr& expr) {
  std::vector<int> uses(expr.terms.size());
  for (const Term& term : expr.terms) {
    for (int i = 0; i < arity(term.fn); ++i) ++uses[term.args[i]];
  }
  for (int result : expr.results) ++uses[result];

  std::string definitions;  // Of the terms that are used twice.
  std::vector<std::string> texts;
  for (const Term& term : expr.terms) {
    std::vector<std::string> args(arity(term.fn));
    for (size_t i = 0; i < args.size(); ++i) args[i] = texts[term.args[i]];
    std::string text = fmt::format("{}({})", name_of(term.fn), join(args));
    if (term.fn == Fn::input) text = fmt::format("x{}", term.args[0]);
    if (term.fn == Fn::constant) text = fmt::format("{}", term.value);
    if (!args.empty() && uses[texts.size()] > 1) {
      definitions += fmt::format("t{} = {}; ", texts.size(), text);
      text = fmt::format("t{}", texts.size());
    }
    texts.push_back(std::move(text));
  }
  std::vector<std::string> results(expr.results.size());
  for (size_t i = 0; i < results.size(); ++i) results[i] = texts[expr.results[i]];
  return definitions + join(results);
}

}  // namespace weft::kernels
