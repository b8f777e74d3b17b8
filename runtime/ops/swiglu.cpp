// The gated activation of Llama's feed-forward layers. Written with silu() and a product, it would
// keep one more tensor for the backward pass, and take two kernels there.
#include "runtime/graph/graph.h"
#include "runtime/ops/decoder.h"
#include "runtime/ops/formula.h"
#include "runtime/ops/gradients.h"

namespace weft {

Tensor swiglu(Tensor gate, Tensor up, Where where) {
  Check{"swiglu", where}.same(gate.shape(), up.shape());
  const Tensor result = map("swiglu", {gate, Operand(up, where)}, [](const Scalars& x) {
    return x[0] * call(kernels::Fn::sigmoid, {x[0]}) * x[1];
  });
  const auto slopes = [](const Scalars& x) {
    const Scalar sigmoid = call(kernels::Fn::sigmoid, {x[0]});
    const Scalar silu = x[0] * sigmoid;
    const Scalar silu_slope = sigmoid + silu * (1 - sigmoid);
    return Scalars{x[2] * x[1] * silu_slope, x[2] * silu};
  };
  return custom_gradient(
      {gate, up}, result,
      [slopes](const Tensors& operands, Tensor /*result*/, Tensor gradient) {
        return map_many("swiglu_gradient", {operands[0], operands[1], gradient}, slopes,
                        gradient.type());
      },
      where);
}

}  // namespace weft
