// The kernels around cuBLASLt: padded copies, and the product for which it has no algorithm.

#include "kernels/cuda/cublas.h"
#include "kernels/cuda/launch.cuh"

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

// Both lie line by line.
struct Resize {
  Cube from, to;
  Index warps;  // For each line.
};

// A warp's loads cover neighbouring elements, since those of `from` need not be aligned.
__global__ void resize(const Resize p) {
  Index batch = thread_in_grid() / 32;
  const Index first = split(batch, p.warps) * 32 * kPack + threadIdx.x % 32;
  const Index line = split(batch, p.to.extents[1]);
  if (batch >= p.to.extents[0]) return;
  const Index length = line < p.from.extents[1] ? p.from.extents[2] : 0;
  const Bf16* from = static_cast<const Bf16*>(p.from.array.data) + p.from.at(batch, line, 0);
  Bf16* to = static_cast<Bf16*>(p.to.array.data) + p.to.at(batch, line, 0);
  Bf16 elements[kPack];
#pragma unroll
  for (int j = 0; j < kPack; ++j) {
    elements[j] = first + 32 * j < length ? from[first + 32 * j] : Bf16{};
  }
#pragma unroll
  for (int j = 0; j < kPack; ++j) {
    if (first + 32 * j < p.to.extents[2]) to[first + 32 * j] = elements[j];
  }
}

}  // namespace

void plan_plain_product(Plan& plan, const Product& product) {
  PlainProduct p{cube_of(plan, product.a), cube_of(plan, product.b), cube_of(plan, product.output)};
  if (product.bias) p.bias = array_of(plan, *product.bias);
  if (product.addend) p.addend = array_of(plan, *product.addend);
  p.relu = product.relu;
  launch_each(plan, multiply, p.output.elements(), p);
}

void plan_resize(Plan& plan, const View& from, const View& to) {
  Resize p{cube_of(plan, from), cube_of(plan, to)};
  if (!is_row_major(to)) {
    for (Cube* cube : {&p.from, &p.to}) {
      std::swap(cube->extents[1], cube->extents[2]);
      std::swap(cube->strides[1], cube->strides[2]);
    }
  }
  p.warps = divide_up(p.to.extents[2], 32 * kPack);
  launch_each(plan, resize, p.to.extents[0] * p.to.extents[1] * p.warps * 32, p);
}

}  // namespace weft::kernels::cuda
