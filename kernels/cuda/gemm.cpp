// Finds a way for a product that cuBLASLt turns down.

#include <utility>

#include "kernels/cuda/libraries.h"
#include "layouts/messages.h"

namespace weft::kernels::cuda {

void plan_product(Plan& plan, const Step& step) {
  const Product product = product_of(step.call);
  const View& output = product.output;
  Cublas& cublas = plan.libraries.cublas;
  if (cublas.try_plan(plan, product, step.workspace)) return;
  if ((product.bias || product.relu) &&
      cublas.try_plan(plan, {product.a, product.b, output, std::nullopt, product.addend},
                      step.workspace)) {
    return plan_call(
        plan, epilogue_of(output, {.output = output, .bias = product.bias, .relu = product.relu}));
  }
  if (!std::exchange(plan.libraries.warned_of_plain_product, true)) {
    fmt::print(stderr,
               "warning: cuBLASLt has no algorithm for a product of {} x {} by {} x {} ({}), so a "
               "much slower kernel does it and any others like it.\n",
               output.extents[1], product.a.extents[2], product.a.extents[2], output.extents[2],
               cublas.last_refusal());
  }
  plan_plain_product(plan, step);
}

}  // namespace weft::kernels::cuda
