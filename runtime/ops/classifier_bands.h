// The kernels of the classifier op, for one rank.
#pragma once

#include <array>

#include "runtime/graph/lowering.h"
#include "runtime/ops/formula.h"

namespace weft {

// The op's operands are x, the weight, the labels, the weights of the rows if it trains, and the
// bias if it has one. Its first result is the losses. If it trains the gradients follow, and
// otherwise the number of each row's greatest class. With the classes split, each is a partial sum.
struct Classifying {
  Names rows, width;
  std::string classes;
  bool has_bias = false;
  bool trains = false;
  std::array<int, 3> gradients{};  // Which results are those of x, weight and bias; 0 for none.
};

void lower_in_bands(Lowering& lowering, const Classifying& how);

// Softmax minus one-hot, times the loss's gradient. The operands are a logit, its row's
// log_sum_exp, the label, the logit's class and that gradient.
inline Scalar logit_gradient(const Scalars& v) {
  return (exp(v[0] - v[1]) - equals(v[2], v[3])) * v[4];
}

}  // namespace weft
