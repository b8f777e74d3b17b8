// The steps of a matrix product, and of a convolution that is made of such products.
#pragma once

#include <optional>

#include "kernels/cuda/steps/steps.h"

namespace weft::kernels::cuda {

// The views of a Gemm by name.
struct Product {
  View a, b, output;
  std::optional<View> bias, addend;
  bool relu = false;
};
Product product_of(const Call& gemm);
Call call_of(const Product& product);

// The Map output = relu?(sums + bias + addend), for those of them that `product` has.
Call epilogue_of(const View& sums, const Product& product);

// Whether the matrices [batch, rows, cols] lie row by row rather than column by column.
bool is_row_major(const View& matrices);

View take_cublas_workspace(Steps& steps, int64_t results);
void add_product(Steps& steps, const Product& product, const View& workspace);

void add_gemm(Steps& steps, const Call& call);
// A convolution is a product with the matrix of its patches (im2col), which has a line for each
// pixel of y. Only a band of that matrix exists at a time.
void add_patch_products(Steps& steps, const Call& call);

}  // namespace weft::kernels::cuda
