// The product for which cuBLASLt has no algorithm, with a thread for each element of the result.

#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/steps/products.h"

namespace weft::kernels::cuda {
namespace {

struct PlainProduct {
  Cube a, b, output;
  Array bias, addend;  // Without data where there is none.
  bool relu;
};

__global__ void multiply(const PlainProduct p) {
  Index batch = thread_in_grid();
  if (batch >= p.output.elements()) return;
  const Index col = split(batch, p.output.extents[2]);
  const Index row = split(batch, p.output.extents[1]);
  float sum = 0;
  for (Index k = 0; k < p.a.extents[2]; ++k) {
    sum += p.a.array.get(p.a.at(batch, row, k)) * p.b.array.get(p.b.at(batch, k, col));
  }
  const Index at = p.output.at(batch, row, col);
  if (p.bias.data != nullptr) sum += p.bias.get(col);
  if (p.addend.data != nullptr) sum += p.addend.get(at);
  p.output.array.set(at, p.relu && sum < 0 ? 0 : sum);
}

}  // namespace

void prepare_plain_product(LaunchList& list, const Step& step) {
  const Product product = product_of(step.call);
  PlainProduct p{cube_of(list, product.a), cube_of(list, product.b), cube_of(list, product.output)};
  if (product.bias) p.bias = array_of(list, *product.bias);
  if (product.addend) p.addend = array_of(list, *product.addend);
  p.relu = product.relu;
  launch_each(list, multiply, p.output.elements(), p);
}

}  // namespace weft::kernels::cuda
