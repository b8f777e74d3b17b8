// Element-wise ops written as formulas over scalars. A formula is one kernel, and its gradient is
// derived from it.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "kernels/expr.h"
#include "runtime/graph/op.h"
#include "runtime/ops/ops.h"

namespace weft {

// A term of a formula that is being written, or a number.
struct Scalar {
  Scalar(double value) : number(static_cast<float>(value)) {}
  Scalar(kernels::Expr& in, int index) : expr(&in), term(index) {}
  kernels::Expr* expr = nullptr;
  int term = 0;
  float number = 0;
};
using Scalars = std::vector<Scalar>;

// At least one argument must be a term.
Scalar call(kernels::Fn fn, const Scalars& args);
inline Scalar operator+(Scalar a, Scalar b) { return call(kernels::Fn::add, {a, b}); }
inline Scalar operator-(Scalar a, Scalar b) { return call(kernels::Fn::sub, {a, b}); }
inline Scalar operator*(Scalar a, Scalar b) { return call(kernels::Fn::mul, {a, b}); }
inline Scalar operator/(Scalar a, Scalar b) { return call(kernels::Fn::div, {a, b}); }
inline Scalar operator<(Scalar a, Scalar b) { return call(kernels::Fn::less, {a, b}); }
inline Scalar operator-(Scalar a) { return call(kernels::Fn::neg, {a}); }
inline Scalar equals(Scalar a, Scalar b) { return call(kernels::Fn::equal, {a, b}); }
inline Scalar exp(Scalar a) { return call(kernels::Fn::exp, {a}); }
inline Scalar log(Scalar a) { return call(kernels::Fn::log, {a}); }
inline Scalar sqrt(Scalar a) { return call(kernels::Fn::sqrt, {a}); }
inline Scalar select(Scalar c, Scalar a, Scalar b) { return call(kernels::Fn::select, {c, a, b}); }

// Adds to `expr` the terms for `seed` times the derivative of its first result by each of its
// `inputs`. Returns those terms, or nothing where the derivative is zero.
std::vector<std::optional<Scalar>> differentiate(kernels::Expr& expr, int inputs, Scalar seed);

// The result has the dimensions of the operand with the most, then the others'. Unless given, its
// type is that of the floating-point operand with the most dimensions.
Tensor map(const std::string& name, const std::vector<Operand>& operands,
           const std::function<Scalar(const Scalars&)>& formula,
           std::optional<DType> type = std::nullopt);

// Several results from one pass over the operands, without a gradient.
Tensors map_many(const std::string& name, const std::vector<Operand>& operands,
                 const std::function<Scalars(const Scalars&)>& formula, DType type = DType::f32);

// Adds `more` to a running total, which has no value before its first term.
inline void add_into(Tensor& total, Tensor more) { total = total ? total + more : more; }

// One op, so that partial sums of all the terms are reduced once.
Tensor add_all(const Tensors& terms);

}  // namespace weft
