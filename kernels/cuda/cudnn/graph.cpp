#include "kernels/cuda/cudnn/graph.h"

#include <array>
#include <bit>

namespace weft::kernels::cuda::cudnn {

Tensor Graph::describe(Kind kind, cudnnDataType_t type, const Extents& extents,
                       const Extents& strides) {
  Descriptor tensor(api, CUDNN_BACKEND_TENSOR_DESCRIPTOR);
  tensor.set(CUDNN_ATTR_TENSOR_DATA_TYPE, type)
      .set(CUDNN_ATTR_TENSOR_DIMENSIONS, extents)
      .set(CUDNN_ATTR_TENSOR_STRIDES, strides)
      .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, ++last_id_)
      .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, int64_t{16})
      .set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, kind == Kind::between)
      .set(CUDNN_ATTR_TENSOR_IS_BY_VALUE, kind == Kind::scalar);
  return {tensor.finalize("describing a tensor"), extents, strides};
}

Tensor Graph::tensor(const View& view) {
  arguments.push_back({last_id_ + 1, view});
  return describe(Kind::memory,
                  view.type == DType::bf16  ? CUDNN_DATA_BFLOAT16
                  : view.type == DType::i32 ? CUDNN_DATA_INT32
                                            : CUDNN_DATA_FLOAT,
                  view.extents, view.strides);
}

Tensor Graph::scalar(float value) {
  arguments.push_back(
      {last_id_ + 1, std::nullopt, std::bit_cast<decltype(Argument::scalar)>(value)});
  return describe(Kind::scalar, CUDNN_DATA_FLOAT, {1, 1, 1, 1}, {1, 1, 1, 1});
}

Tensor Graph::scalar(int32_t value) {
  arguments.push_back(
      {last_id_ + 1, std::nullopt, std::bit_cast<decltype(Argument::scalar)>(value)});
  return describe(Kind::scalar, CUDNN_DATA_INT32, {1, 1, 1, 1}, {1, 1, 1, 1});
}

Tensor Graph::between(const Extents& extents, cudnnDataType_t type, const Extents& strides) {
  return describe(Kind::between, type, extents,
                  strides.empty() ? dense_view(0, DType::f32, extents).strides : strides);
}

Tensor Graph::apply(Descriptor function, const std::vector<Tensor>& operands,
                    const Tensor& result) {
  constexpr std::array kOperands = {CUDNN_ATTR_OPERATION_POINTWISE_XDESC,
                                    CUDNN_ATTR_OPERATION_POINTWISE_BDESC,
                                    CUDNN_ATTR_OPERATION_POINTWISE_TDESC};
  Descriptor& operation =
      operations.emplace_back(api, CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
  for (size_t i = 0; i < operands.size(); ++i) operation.set(kOperands[i], operands[i].descriptor);
  operation
      .set(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, function.finalize("describing a function"))
      .set(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, result.descriptor)
      .set(CUDNN_ATTR_OPERATION_POINTWISE_ALPHA1, 1.0F)
      .set(CUDNN_ATTR_OPERATION_POINTWISE_ALPHA2, 1.0F)
      .finalize("applying a function");
  return result;
}

Tensor Graph::pointwise(cudnnPointwiseMode_t mode, const std::vector<Tensor>& operands,
                        const Result& result, cudnnDataType_t arithmetic) {
  return apply(Descriptor(api, CUDNN_BACKEND_POINTWISE_DESCRIPTOR)
                   .set(CUDNN_ATTR_POINTWISE_MODE, mode)
                   .set(CUDNN_ATTR_POINTWISE_MATH_PREC, arithmetic),
               operands, result ? *result : between(operands[0].extents));
}

Tensor Graph::index(const Tensor& like, int64_t axis) {
  return apply(Descriptor(api, CUDNN_BACKEND_POINTWISE_DESCRIPTOR)
                   .set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_POINTWISE_GEN_INDEX)
                   .set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_DATA_FLOAT)
                   .set(CUDNN_ATTR_POINTWISE_AXIS, axis),
               {like}, between(like.extents, CUDNN_DATA_INT32));
}

Tensor Graph::reduce(cudnnReduceTensorOp_t how, const Tensor& x, const Result& result) {
  Tensor y = result ? *result : between({x.extents[0], x.extents[1], x.extents[2], 1});
  Descriptor reduction(api, CUDNN_BACKEND_REDUCTION_DESCRIPTOR);
  reduction.set(CUDNN_ATTR_REDUCTION_OPERATOR, how)
      .set(CUDNN_ATTR_REDUCTION_COMP_TYPE, CUDNN_DATA_FLOAT)
      .finalize("describing a reduction");
  operations.emplace_back(api, CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR)
      .set(CUDNN_ATTR_OPERATION_REDUCTION_DESC, reduction)
      .set(CUDNN_ATTR_OPERATION_REDUCTION_XDESC, x.descriptor)
      .set(CUDNN_ATTR_OPERATION_REDUCTION_YDESC, y.descriptor)
      .finalize("applying a reduction");
  return y;
}

Tensor Graph::product(const Tensor& a, const Tensor& b, const Lengths& lengths,
                      const Result& result) {
  Tensor c = result ? *result : between({a.extents[0], a.extents[1], a.extents[2], b.extents[3]});
  Descriptor matmul(api, CUDNN_BACKEND_MATMUL_DESCRIPTOR);
  matmul.set(CUDNN_ATTR_MATMUL_COMP_TYPE, CUDNN_DATA_FLOAT).finalize("describing a product");
  constexpr std::array kLengths = {CUDNN_ATTR_OPERATION_MATMUL_GEMM_M_OVERRIDE_DESC,
                                   CUDNN_ATTR_OPERATION_MATMUL_GEMM_N_OVERRIDE_DESC,
                                   CUDNN_ATTR_OPERATION_MATMUL_GEMM_K_OVERRIDE_DESC};
  Descriptor& operation = operations.emplace_back(api, CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR);
  for (size_t i = 0; i < lengths.size(); ++i) {
    if (lengths[i]) operation.set(kLengths[i], lengths[i]->descriptor);
  }
  operation.set(CUDNN_ATTR_OPERATION_MATMUL_DESC, matmul)
      .set(CUDNN_ATTR_OPERATION_MATMUL_ADESC, a.descriptor)
      .set(CUDNN_ATTR_OPERATION_MATMUL_BDESC, b.descriptor)
      .set(CUDNN_ATTR_OPERATION_MATMUL_CDESC, c.descriptor)
      .finalize("applying a product");
  return c;
}

// cuDNN's reshape gives the same memory other extents and strides.
Tensor Graph::transpose(const Tensor& x, cudnnDataType_t type) {
  const auto swapped = [](const Extents& e) { return Extents{e[0], e[1], e[3], e[2]}; };
  Tensor y = between(swapped(x.extents), type, swapped(x.strides));
  operations.emplace_back(api, CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR)
      .set(CUDNN_ATTR_OPERATION_RESHAPE_XDESC, x.descriptor)
      .set(CUDNN_ATTR_OPERATION_RESHAPE_YDESC, y.descriptor)
      .finalize("describing a transpose");
  return y;
}

}  // namespace weft::kernels::cuda::cudnn
