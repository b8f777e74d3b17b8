// Rotary position embedding: one element-wise kernel over the two halves of the depth.
#include <numbers>

#include "runtime/graph/graph.h"
#include "runtime/ops/decoder.h"
#include "runtime/ops/formula.h"
#include "runtime/ops/ops.h"
#include "runtime/ops/sources.h"

namespace weft {
namespace {

using kernels::Fn;

constexpr const char* kPair = "rotary_pair";

// x, cosines, sines -> x with each pair turned by its angle. Every rank has the whole depth.
class RotateOp final : public Op {
 public:
  RotateOp(const Shape& shape, std::string depth, bool backwards)
      : Op(backwards ? "rotary_gradient" : "rotary", {shape.without({depth})}),
        depth_(std::move(depth)),
        backwards_(backwards) {}

  // The transpose of a rotation is the rotation the other way.
  Tensors gradient(const Backward& backward) const override {
    const Tensors& in = backward.inputs;
    return {add_op(std::make_shared<RotateOp>(in[0].shape(), depth_, !backwards_),
                   {backward.gradient(), in[1], in[2]}, {in[0].shape(), backward.type(0)}, {name})};
  }

  void lower(Lowering& lowering) const override {
    const Local& out = lowering.outputs[0];
    const int d = out.shape->find(depth_);
    const int64_t half = (*out.shape)[d].size / 2;
    const Range first{0, half}, second{half, 2 * half};
    const Shape pairs = out.shape->replace(depth_, {{kPair, half}});
    const Local first_out{&pairs, {}, narrow(out.view, d, first)};
    const kernels::View x = lowering.inputs[0].ordered(out.shape->names());
    lowering.emit(
        kernels::Map{formula()},
        {narrow(x, d, first), narrow(x, d, second), lowering.inputs[1].spread_over(first_out),
         lowering.inputs[2].spread_over(first_out)},
        {first_out.view, narrow(out.view, d, second)});
  }

 private:
  kernels::Expr formula() const {
    kernels::Expr expr;
    for (int i = 0; i < 4; ++i) expr.terms.push_back({Fn::input, {i}});
    const Scalar a(expr, 0), b(expr, 1), cosine(expr, 2), sine(expr, 3);
    const Scalar a_cosine = a * cosine, b_sine = b * sine;
    const Scalar first = backwards_ ? a_cosine + b_sine : a_cosine - b_sine;
    const Scalar b_cosine = b * cosine, a_sine = a * sine;
    const Scalar second = backwards_ ? b_cosine - a_sine : b_cosine + a_sine;
    expr.results = {first.term, second.term};
    return expr;
  }

  std::string depth_;
  bool backwards_;
};

// The angle by which each pair turns from one position to the next.
Tensor frequencies(const Scope& scope, const Dim& pairs, const Rotary& how) {
  return map("frequencies", {range(scope, pairs)}, [&](const Scalars& x) {
    const Scalar plain = 1 / call(Fn::pow, {how.theta, x[0] / static_cast<double>(pairs.size)});
    if (how.factor == 1) return plain;
    const Scalar turns = plain * (how.original_context / (2 * std::numbers::pi));
    const Scalar between = (turns - how.low_turns) / (how.high_turns - how.low_turns);
    const Scalar kept = call(Fn::min, {call(Fn::max, {between, 0}), 1});
    const Scalar slowed = (1 - kept) * plain / how.factor;
    return slowed + kept * plain;
  });
}

}  // namespace

Tensor rotary(const Scope& scope, Tensor x, const Rotary& how, Where where) {
  const Check check{"rotary", where};
  const Dim& depth = check.dim(x.shape(), how.depth);
  if (depth.size % 2 != 0) check.fail("'{}' is {}, and must be even", depth.name, depth.size);
  if (!(how.theta > 0 && how.factor > 0 && how.high_turns > how.low_turns))
    check.fail("theta and the factor must be positive, and the high turns above the low ones");
  const Tensor positions = token_positions(scope, check.dim(x.shape(), how.position));
  check.same(check.united(x.shape(), positions.shape()), x.shape());

  // These are sources: each rank makes the part that it needs, and nothing is kept for later.
  const Tensors table =
      map_many("angles", {positions, frequencies(scope, {kPair, depth.size / 2}, how)},
               [](const Scalars& v) {
                 const Scalar angle = v[0] * v[1];
                 return Scalars{call(Fn::cos, {angle}), call(Fn::sin, {angle})};
               });
  return scope.graph().add(std::make_shared<RotateOp>(x.shape(), depth.name, false),
                           {x, table[0], table[1]}, {{x.shape(), x.type()}}, check, &scope)[0];
}

}  // namespace weft
