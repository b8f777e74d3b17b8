// Tidying and recognizing formulas.
#pragma once

#include <vector>

#include "kernels/expr.h"

namespace weft::kernels {

// How many of a term's `args` are numbers of inputs.
constexpr int inputs_of(Fn fn) { return fn == Fn::input ? 1 : is_random(fn) ? 2 : 0; }

// Drops the terms and inputs that no result needs, and reads each input once. Returns the old
// numbers of the inputs that are left, in their new order.
std::vector<int> prune(Expr& expr);

// Whether a pruned formula adds two or more inputs, each once, and does nothing else.
bool is_plain_sum(const Expr& expr);

}  // namespace weft::kernels
