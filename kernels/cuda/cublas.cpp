// cuBLASLt is column-major, where a row-major matrix reads as its transpose. So output = a b is
// asked for as output^T = b^T a^T, which also puts the bias along the right axis.
#include "kernels/cuda/cublas.h"

#include "layouts/text.h"

namespace weft::kernels::cuda {
namespace {

void check(cublasStatus_t status, const char* doing) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  fail("cuBLASLt failed while {}: {}", doing, cublasLtGetStatusString(status));
}

template <class Handle, class Attribute, class T>
void set(cublasStatus_t (*setter)(Handle*, Attribute, const void*, size_t), Handle* handle,
         Attribute attribute, T value) {
  check(setter(handle, attribute, &value, sizeof(T)), "describing a product");
}

// Matrices [batch, rows, cols] as they lie in memory.
struct Matrices {
  Matrices(const Plan& plan, const View& view) : address(plan.address(view)) {
    const bool by_rows = is_row_major(view);
    const int64_t length = view.extents[by_rows ? 2 : 1];
    const int64_t lines = view.extents[by_rows ? 1 : 2];
    const int64_t pitch = lines == 1 ? length : view.strides[by_rows ? 1 : 2];
    const int64_t batch_stride = view.extents[0] == 1 ? 0 : view.strides[0];
    operation = by_rows ? CUBLAS_OP_N : CUBLAS_OP_T;
    const uint64_t starts =
        reinterpret_cast<uint64_t>(address) | (pitch | batch_stride) * size_of(view.type) | 256;
    alignment = static_cast<uint32_t>(starts & -starts);

    cublasLtMatrixLayout_t made = nullptr;
    const cudaDataType type = view.type == DType::bf16 ? CUDA_R_16BF : CUDA_R_32F;
    check(cublasLtMatrixLayoutCreate(&made, type, length, lines, pitch), "describing a matrix");
    layout.reset(made);
    if (view.extents[0] == 1) return;
    set(cublasLtMatrixLayoutSetAttribute, made, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT,
        static_cast<int32_t>(view.extents[0]));
    set(cublasLtMatrixLayoutSetAttribute, made, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
        batch_stride);
  }

  std::byte* address;
  int32_t operation;
  uint32_t alignment;  // Heuristics take 256 bytes for granted unless told otherwise.
  Owned<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy> layout;
};

struct Matmul {
  Matrices first, second, addend, output;
  Owned<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy> description;
  cublasLtMatmulAlgo_t algorithm{};
};

void describe(Matmul& matmul, const Plan& plan, const Product& product) {
  const bool tf32 = plan.tf32 && product.a.type == DType::f32;
  cublasLtMatmulDesc_t made = nullptr;
  check(cublasLtMatmulDescCreate(&made, tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F,
                                 CUDA_R_32F),
        "describing a product");
  matmul.description.reset(made);
  const auto setter = cublasLtMatmulDescSetAttribute;
  set(setter, made, CUBLASLT_MATMUL_DESC_TRANSA, matmul.first.operation);
  set(setter, made, CUBLASLT_MATMUL_DESC_TRANSB, matmul.second.operation);
  const cublasLtEpilogue_t epilogue =
      product.bias ? (product.relu ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_BIAS)
                   : (product.relu ? CUBLASLT_EPILOGUE_RELU : CUBLASLT_EPILOGUE_DEFAULT);
  set(setter, made, CUBLASLT_MATMUL_DESC_EPILOGUE, static_cast<uint32_t>(epilogue));
  if (product.bias) {
    set(setter, made, CUBLASLT_MATMUL_DESC_BIAS_POINTER,
        static_cast<const void*>(plan.address(*product.bias)));
  }
}

bool choose_algorithm(Matmul& matmul, cublasLtHandle_t handle, uint64_t workspace_bytes) {
  cublasLtMatmulPreference_t wishes = nullptr;
  check(cublasLtMatmulPreferenceCreate(&wishes), "describing a product");
  const Owned<cublasLtMatmulPreference_t, cublasLtMatmulPreferenceDestroy> owner(wishes);
  const auto setter = cublasLtMatmulPreferenceSetAttribute;
  set(setter, wishes, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, workspace_bytes);
  // The parts of a split contraction are summed in fp32, in a fixed order.
  set(setter, wishes, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
      uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
  set(setter, wishes, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, matmul.first.alignment);
  set(setter, wishes, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, matmul.second.alignment);
  set(setter, wishes, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, matmul.addend.alignment);
  set(setter, wishes, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, matmul.output.alignment);

  cublasLtMatmulHeuristicResult_t best{};
  int found = 0;
  const cublasStatus_t status = cublasLtMatmulAlgoGetHeuristic(
      handle, matmul.description.get(), matmul.first.layout.get(), matmul.second.layout.get(),
      matmul.addend.layout.get(), matmul.output.layout.get(), wishes, 1, &best, &found);
  if (status == CUBLAS_STATUS_NOT_SUPPORTED) return false;
  check(status, "choosing an algorithm");
  matmul.algorithm = best.algo;
  return found > 0 && best.state == CUBLAS_STATUS_SUCCESS;
}

}  // namespace

Cublas::Cublas() {
  cublasLtHandle_t handle = nullptr;
  check(cublasLtCreate(&handle), "starting");
  handle_.reset(handle);
}

bool Cublas::try_plan(Plan& plan, const Product& product, const View& workspace) const {
  const auto matmul =
      std::make_shared<Matmul>(Matmul{{plan, product.b},
                                      {plan, product.a},
                                      {plan, product.addend.value_or(product.output)},
                                      {plan, product.output}});
  if (product.bias) {  // Kernels read the bias in vectors as wide as those that they write.
    const uint64_t starts =
        reinterpret_cast<uint64_t>(plan.address(*product.bias)) | matmul->output.alignment;
    matmul->output.alignment = static_cast<uint32_t>(starts & -starts);
  }
  describe(*matmul, plan, product);
  const size_t bytes = workspace.elements() * size_of(workspace.type);
  if (!choose_algorithm(*matmul, handle_.get(), bytes)) return false;

  plan.launches.emplace_back([matmul, bytes, handle = handle_.get(), room = plan.address(workspace),
                              beta = product.addend ? 1.0F : 0.0F](cudaStream_t stream) {
    const float alpha = 1;
    const Matmul& m = *matmul;
    check(cublasLtMatmul(handle, m.description.get(), &alpha, m.first.address, m.first.layout.get(),
                         m.second.address, m.second.layout.get(), &beta, m.addend.address,
                         m.addend.layout.get(), m.output.address, m.output.layout.get(),
                         &m.algorithm, room, bytes, stream),
          "launching a product");
  });
  return true;
}

std::string cublas_version() {
  const size_t version = cublasLtGetVersion();
  return fmt::format("cuBLASLt {}.{}.{}", version / 10000, version / 100 % 100, version % 100);
}

}  // namespace weft::kernels::cuda
