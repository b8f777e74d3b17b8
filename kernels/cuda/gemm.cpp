// Finds a way for a product that cuBLASLt turns down.

#include <utility>

#include "kernels/cuda/libraries.h"
#include "layouts/messages.h"

namespace weft::kernels::cuda {

void prepare_product(LaunchList& list, const Step& step) {
  const Product product = product_of(step.call);
  const View& output = product.output;
  Cublas& cublas = list.libraries.cublas;
  if (cublas.try_plan(list, product, step.workspace)) return;
  if ((product.bias || product.relu) &&
      cublas.try_plan(list, {product.a, product.b, output, std::nullopt, product.addend},
                      step.workspace)) {
    return prepare_call(
        list, epilogue_of(output, {.output = output, .bias = product.bias, .relu = product.relu}));
  }
  if (!std::exchange(list.libraries.warned_of_plain_product, true)) {
    fmt::print(stderr,
               "warning: cuBLASLt has no algorithm for a product of {} x {} by {} x {} ({}), so a "
               "much slower kernel does it and any others like it.\n",
               output.extents[1], product.a.extents[2], product.a.extents[2], output.extents[2],
               cublas.last_refusal());
  }
  prepare_plain_product(list, step);
}

}  // namespace weft::kernels::cuda
