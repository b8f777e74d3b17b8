// Each direction is two sums and one element-wise kernel, and only x is kept between them. The sums
// are ordinary ops, so that the compiler adds them up across ranks, and fuses them and the kernels
// with their neighbours, such as a ReLU and a residual.
#include "runtime/ops/batch_norm.h"

#include "runtime/ops/formula.h"
#include "runtime/ops/gradients.h"

namespace weft {

BatchNormalized normalize_batch(const Scope& scope, Tensor x, Tensor gain, Tensor bias,
                                double epsilon) {
  const Shape rest = x.shape().without(gain.shape().names());
  const Names over = rest.names();
  const Tensor real = scope.real_examples() ? scope.real_examples() : constant(scope, {}, 1);
  const double each = static_cast<double>(rest.without(real.shape().names()).elements());
  const Tensor count = maximum(sum(real, real.shape().names()) * each, 1);
  const auto term = [](const std::vector<Operand>& operands, const auto& formula) {
    return map("batch_norm", operands, formula, DType::f32);
  };
  const Tensor mean =
      sum(term({x, real}, [](const Scalars& v) { return v[0] * v[1]; }), over) / count;
  const Tensor variance = sum(term({x, mean, real},
                                   [](const Scalars& v) {
                                     const Scalar centered = v[0] - v[1];
                                     return centered * centered * v[2];
                                   }),
                              over) /
                          count;
  const Tensor scale = rsqrt(variance + epsilon);
  const Tensor y = map("batch_norm", {x, mean, scale * gain, bias},
                       [](const Scalars& v) { return (v[0] - v[1]) * v[2] + v[3]; });

  // The mean and the scale are functions of x, so this has a gradient of its own.
  const auto gradient = [=](const Tensors& operands, Tensor /*y*/, Tensor dy) -> Tensors {
    const Tensor dbias = sum(dy, over);
    const Tensor dgain = scale * sum(term({operands[0], mean, dy},
                                          [](const Scalars& v) { return (v[0] - v[1]) * v[2]; }),
                                     over);
    const Tensor factor = scale * operands[1];
    const Tensor dx =
        map("batch_norm_gradient",
            {operands[0], mean, dy, factor, factor * dbias / count, factor * scale * dgain / count,
             real},
            [](const Scalars& v) { return v[2] * v[3] - v[6] * (v[4] + (v[0] - v[1]) * v[5]); });
    return {dx, dgain, dbias};
  };
  return {custom_gradient({x, gain, bias}, y, gradient), mean, variance, count};
}

}  // namespace weft
