// The element-wise functions, a formula each.
#include <numbers>

#include "runtime/graph/graph.h"
#include "runtime/ops/formula.h"
#include "runtime/ops/sources.h"

namespace weft {
namespace {

using kernels::Fn;

Tensor primitive(Fn fn, const std::vector<Operand>& operands) {
  return map(name_of(fn), operands, [fn](const Scalars& args) { return call(fn, args); });
}

// These two take a reference, since another copy would forget the model's line.
Tensor unary(Fn fn, const Tensor& x) { return primitive(fn, {Operand(x, x.copied_at())}); }
Tensor unary(const char* name, const Tensor& x, const std::function<Scalar(Scalar)>& formula) {
  return map(name, {Operand(x, x.copied_at())},
             [&](const Scalars& args) { return formula(args[0]); });
}

}  // namespace

Tensor operator+(const Operand& a, const Operand& b) { return primitive(Fn::add, {a, b}); }
Tensor operator-(const Operand& a, const Operand& b) { return primitive(Fn::sub, {a, b}); }
Tensor operator*(const Operand& a, const Operand& b) { return primitive(Fn::mul, {a, b}); }
Tensor operator/(const Operand& a, const Operand& b) { return primitive(Fn::div, {a, b}); }
Tensor operator-(Tensor x) { return unary(Fn::neg, x); }
Tensor maximum(const Operand& a, const Operand& b) { return primitive(Fn::max, {a, b}); }
Tensor minimum(const Operand& a, const Operand& b) { return primitive(Fn::min, {a, b}); }
Tensor pow(const Operand& base, const Operand& exponent) {
  return primitive(Fn::pow, {base, exponent});
}
Tensor equal(const Operand& a, const Operand& b) { return primitive(Fn::equal, {a, b}); }
Tensor not_equal(const Operand& a, const Operand& b) { return 1 - equal(a, b); }
Tensor less(const Operand& a, const Operand& b) { return primitive(Fn::less, {a, b}); }
Tensor less_equal(const Operand& a, const Operand& b) { return primitive(Fn::less_equal, {a, b}); }
Tensor greater(const Operand& a, const Operand& b) { return less(b, a); }
Tensor greater_equal(const Operand& a, const Operand& b) { return less_equal(b, a); }

Tensor where(const Operand& condition, const Operand& if_true, const Operand& if_false) {
  // The values come first, so that they decide the type and the order of dimensions.
  return map("where", {if_true, if_false, condition},
             [](const Scalars& x) { return select(x[2], x[0], x[1]); });
}

Tensor abs(Tensor x) { return unary(Fn::abs, x); }
Tensor floor(Tensor x) { return unary(Fn::floor, x); }
Tensor sqrt(Tensor x) { return unary(Fn::sqrt, x); }
Tensor exp(Tensor x) { return unary(Fn::exp, x); }
Tensor log(Tensor x) { return unary(Fn::log, x); }
Tensor sin(Tensor x) { return unary(Fn::sin, x); }
Tensor cos(Tensor x) { return unary(Fn::cos, x); }
Tensor erf(Tensor x) { return unary(Fn::erf, x); }
Tensor tanh(Tensor x) { return unary(Fn::tanh, x); }
Tensor sigmoid(Tensor x) { return unary(Fn::sigmoid, x); }
Tensor relu(Tensor x) { return unary(Fn::relu, x); }
Tensor gelu_tanh(Tensor x) { return unary(Fn::gelu_tanh, x); }

Tensor sign(Tensor x) {
  return unary("sign", x, [](Scalar v) { return (0 < v) - (v < 0); });
}
Tensor square(Tensor x) {
  return unary("square", x, [](Scalar v) { return v * v; });
}
Tensor rsqrt(Tensor x) {
  return unary("rsqrt", x, [](Scalar v) { return 1 / sqrt(v); });
}
Tensor leaky_relu(Tensor x, float slope) {
  return unary("leaky_relu", x, [&](Scalar v) { return select(0 < v, v, v * slope); });
}
Tensor elu(Tensor x) {
  // The inner select keeps the unused branch from overflowing into the gradient.
  return unary("elu", x, [](Scalar v) { return select(0 < v, v, exp(select(0 < v, 0, v)) - 1); });
}
Tensor softplus(Tensor x) {
  return unary("softplus", x, [](Scalar v) {
    return call(Fn::max, {v, 0}) + log(1 + exp(-call(Fn::abs, {v})));
  });
}
Tensor silu(Tensor x) {
  return unary("silu", x, [](Scalar v) { return v * call(Fn::sigmoid, {v}); });
}
Tensor gelu(Tensor x) {
  return unary("gelu", x, [](Scalar v) {
    return v * 0.5 * (1 + call(Fn::erf, {v * (1 / std::numbers::sqrt2)}));
  });
}

Tensor cast(Tensor x, DType type) {
  if (x.type() == type) return x;
  return map(
      "cast", {x}, [](const Scalars& args) { return args[0]; }, type);
}

Tensor one_hot(Tensor index, const Dim& dim, Where where) {
  Check{"one_hot", where}.valid(index.shape() + Shape{dim});
  const Scope scope = scope_beside(index);
  return equal(index, range(scope, dim, where));
}

Tensor dropout(const Scope& scope, Tensor x, float rate, Where where) {
  if (!(rate >= 0 && rate < 1)) {
    Check{"dropout", where}.fail("the rate is {}, and must be at least 0 and below 1", rate);
  }
  if (!scope.training() || rate == 0) return x;
  return drop(x, coarse_uniform(scope, x.shape(), 1, where), rate);
}

}  // namespace weft
