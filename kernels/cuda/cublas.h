// Matrix products through cuBLASLt.
#pragma once

#include <cublasLt.h>

#include <optional>
#include <string>

#include "kernels/cuda/plan.h"

namespace weft::kernels::cuda {

// The views of a Gemm, under its rules.
struct Product {
  View a, b, output;
  std::optional<View> bias, addend;
  bool relu = false;
};

class Cublas {
 public:
  Cublas();

  // Returns false, having planned nothing, if cuBLASLt has no algorithm for the product.
  bool try_plan(Plan& plan, const Product& product, const View& workspace) const;

 private:
  Owned<cublasLtHandle_t, cublasLtDestroy> handle_;
};

std::string cublas_version();

// Plans a product in the best way that works: fused by cuBLASLt, with its epilogue in kernels of
// its own, or wholly in a plain kernel.
void plan_product(Plan& plan, const Product& product, const View& workspace);

void plan_plain_product(Plan& plan, const Product& product);

// output = relu?(sums + bias + addend), for those of them that `product` has.
void plan_epilogue(Plan& plan, const View& sums, const Product& product);

// Copies matrices [batch, rows, cols] of bf16 into larger ones that lie in the same order, filling
// up with zeros.
void plan_resize(Plan& plan, const View& from, const View& to);

}  // namespace weft::kernels::cuda
