#include "kernels/prune.h"

#include <unordered_map>

namespace weft::kernels {

std::vector<int> prune(Expr& expr) {
  std::vector<bool> live(expr.terms.size());
  for (int result : expr.results) live[result] = true;
  for (size_t t = expr.terms.size(); t-- > 0;) {
    for (int i = 0; live[t] && i < arity(expr.terms[t].fn); ++i) live[expr.terms[t].args[i]] = true;
  }
  std::vector<int> inputs;
  std::unordered_map<int, int> new_input;
  std::unordered_map<int, int> term_of_input;
  std::vector<int> new_term(expr.terms.size());
  std::vector<Term> terms;
  for (size_t t = 0; t < expr.terms.size(); ++t) {
    if (!live[t]) continue;
    Term term = expr.terms[t];
    for (int i = 0; i < arity(term.fn); ++i) term.args[i] = new_term[term.args[i]];
    for (int i = 0; i < inputs_of(term.fn); ++i) {
      const auto [entry, is_new] = new_input.try_emplace(term.args[i], inputs.size());
      if (is_new) inputs.push_back(term.args[i]);
      term.args[i] = entry->second;
    }
    const int next = static_cast<int>(terms.size());
    new_term[t] =
        term.fn == Fn::input ? term_of_input.try_emplace(term.args[0], next).first->second : next;
    if (new_term[t] == next) terms.push_back(term);
  }
  for (int& result : expr.results) result = new_term[result];
  expr.terms = std::move(terms);
  return inputs;
}

bool is_plain_sum(const Expr& expr) {
  int inputs = 0;
  int additions = 0;
  for (const Term& term : expr.terms) {
    if (term.fn != Fn::input && term.fn != Fn::add) return false;
    ++(term.fn == Fn::input ? inputs : additions);
  }
  return expr.results.size() == 1 && additions > 0 && additions == inputs - 1;
}

}  // namespace weft::kernels
