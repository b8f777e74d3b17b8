// A graph of cuDNN's operations over weft's views.
#pragma once

#include <array>
#include <optional>

#include "kernels/cuda/cudnn/api.h"
#include "kernels/cuda/steps/offers.h"

namespace weft::kernels::cuda::cudnn {

// Every tensor has four dimensions.
struct Tensor {
  Descriptor descriptor;
  Extents extents, strides;
};

class Graph {
 public:
  // What stands behind a tensor when the graph runs: a view, or a scalar on the host.
  struct Argument {
    int64_t id;
    std::optional<View> view;
    alignas(16) std::array<std::byte, 4> scalar{};
  };

  explicit Graph(const Api& library) : api(library) {}

  // Of a view that starts on 16 bytes.
  Tensor tensor(const View& view);
  Tensor scalar(float value);
  Tensor scalar(int32_t value);
  // One that exists only between operations. It is dense unless it has strides.
  Tensor between(const Extents& extents, cudnnDataType_t type = CUDNN_DATA_FLOAT,
                 const Extents& strides = {});

  // An operation without a `result` gives an f32 tensor between operations.
  using Result = std::optional<Tensor>;
  Tensor pointwise(cudnnPointwiseMode_t mode, const std::vector<Tensor>& operands,
                   const Result& result = {}, cudnnDataType_t arithmetic = CUDNN_DATA_FLOAT);
  // Each element's index along `axis`, as an i32.
  Tensor index(const Tensor& like, int64_t axis);
  // Over the last dimension, or else down to the extents of `result`.
  Tensor reduce(cudnnReduceTensorOp_t how, const Tensor& x, const Result& result = {});
  // For a product of [m, k] by [k, n]: how much of m, n and k is real in each matrix of the batch.
  // Each is an i32 [batch, 1, 1, 1], or nothing for all.
  using Lengths = std::array<Result, 3>;
  Tensor product(const Tensor& a, const Tensor& b, const Lengths& lengths,
                 const Result& result = {});
  // Swaps the last two dimensions.
  Tensor transpose(const Tensor& x, cudnnDataType_t type);

  const Api& api;
  std::vector<Descriptor> operations;
  std::vector<Argument> arguments;

 private:
  enum class Kind : uint8_t { memory, scalar, between };

  Tensor describe(Kind kind, cudnnDataType_t type, const Extents& extents, const Extents& strides);
  Tensor apply(Descriptor function, const std::vector<Tensor>& operands, const Tensor& result);

  int64_t last_id_ = 0;
};

// `filters`, which is [f, window rows, window cols, c], takes the place of w or dw.
Graph convolution_graph(const Api& api, const Call& call, const View& filters);

Graph attention_graph(const Api& api, const Call& call, const CudnnScratch& room);

}  // namespace weft::kernels::cuda::cudnn
