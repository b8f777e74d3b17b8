// Matrix products through cuBLASLt.
#pragma once

#include <cublasLt.h>

#include <map>
#include <optional>
#include <string>

#include "kernels/cuda/prepare.h"
#include "kernels/cuda/steps/products.h"

namespace weft::kernels::cuda {

class Cublas {
 public:
  Cublas();

  // Returns false, having listed nothing, if cuBLASLt has no algorithm that launches. Each
  // distinct product is tried once, so that a step never meets a refusal.
  bool try_plan(LaunchList& list, const Product& product, const View& workspace);
  // Why it last returned false.
  const std::string& last_refusal() const { return last_refusal_; }

 private:
  struct Matmul;
  std::optional<cublasLtMatmulAlgo_t> find_algorithm(const LaunchList& list, const Matmul& matmul);

  Owned<cublasLtHandle_t, cublasLtDestroy> handle_;
  // By all that cuBLASLt is told of a product.
  std::map<std::vector<int64_t>, std::optional<cublasLtMatmulAlgo_t>> algorithms_;
  std::string last_refusal_;
};

std::string cublas_version();

}  // namespace weft::kernels::cuda
