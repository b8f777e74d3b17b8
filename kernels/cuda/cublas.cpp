// cuBLASLt is column-major, where a row-major matrix reads as its transpose. So output = a b is
// asked for as output^T = b^T a^T, which also puts the bias along the right axis.
#include "kernels/cuda/cublas.h"

#include <array>

#include "kernels/cuda/trial.h"
#include "layouts/messages.h"
#include "layouts/status.h"

namespace weft::kernels::cuda {
namespace {

void check_cublas(cublasStatus_t status, const char* doing) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  throw StatusError(
      status == CUBLAS_STATUS_EXECUTION_FAILED ? lost_status() : 1,
      fmt::format("cuBLASLt failed while {}: {}", doing, cublasLtGetStatusString(status)));
}

template <class Handle, class Attribute, class T>
void set(cublasStatus_t (*setter)(Handle*, Attribute, const void*, size_t), Handle* handle,
         Attribute attribute, T value) {
  check_cublas(setter(handle, attribute, &value, sizeof(T)), "describing a product");
}

// Matrices [batch, rows, cols] as they lie in memory.
struct Matrices {
  Matrices(const LaunchList& list, const View& view) : address(list.address(view)) {
    const bool by_rows = is_row_major(view);
    const int64_t length = view.extents[by_rows ? 2 : 1];
    const int64_t lines = view.extents[by_rows ? 1 : 2];
    const int64_t pitch = lines == 1 ? length : view.strides[by_rows ? 1 : 2];
    const int64_t batch_stride = view.extents[0] == 1 ? 0 : view.strides[0];
    operation = by_rows ? CUBLAS_OP_N : CUBLAS_OP_T;
    const uint64_t starts =
        reinterpret_cast<uint64_t>(address) | (pitch | batch_stride) * size_of(view.type) | 256;
    alignment = static_cast<uint32_t>(starts & -starts);
    bytes = span_of(view) * size_of(view.type);
    facts = {static_cast<int64_t>(view.type),
             view.extents[0],
             length,
             lines,
             pitch,
             batch_stride,
             operation,
             alignment};

    cublasLtMatrixLayout_t made = nullptr;
    const cudaDataType type = view.type == DType::bf16 ? CUDA_R_16BF : CUDA_R_32F;
    check_cublas(cublasLtMatrixLayoutCreate(&made, type, length, lines, pitch),
                 "describing a matrix");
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
  int64_t bytes;
  std::array<int64_t, 8> facts;
  Owned<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy> layout;
};

}  // namespace

struct Cublas::Matmul {
  Matmul(const LaunchList& list, const Product& product, const View& room)
      : first(list, product.b),
        second(list, product.a),
        addend(list, product.addend.value_or(product.output)),
        output(list, product.output),
        workspace(list.address(room)),
        workspace_bytes(room.elements() * size_of(room.type)),
        beta(product.addend ? 1.0F : 0.0F) {
    const bool tf32 = list.tf32 && product.a.type == DType::f32;
    cublasLtMatmulDesc_t made = nullptr;
    check_cublas(cublasLtMatmulDescCreate(
                     &made, tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F, CUDA_R_32F),
                 "describing a product");
    description.reset(made);
    const auto setter = cublasLtMatmulDescSetAttribute;
    set(setter, made, CUBLASLT_MATMUL_DESC_TRANSA, first.operation);
    set(setter, made, CUBLASLT_MATMUL_DESC_TRANSB, second.operation);
    const cublasLtEpilogue_t epilogue =
        product.bias ? (product.relu ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_BIAS)
                     : (product.relu ? CUBLASLT_EPILOGUE_RELU : CUBLASLT_EPILOGUE_DEFAULT);
    set(setter, made, CUBLASLT_MATMUL_DESC_EPILOGUE, static_cast<uint32_t>(epilogue));
    if (product.bias) {
      set(setter, made, CUBLASLT_MATMUL_DESC_BIAS_POINTER,
          static_cast<const void*>(list.address(*product.bias)));
    }
    facts = {tf32, epilogue, product.addend.has_value(), addend.address == output.address,
             static_cast<int64_t>(workspace_bytes)};
    for (const Matrices* matrices : {&first, &second, &addend, &output})
      facts.insert(facts.end(), matrices->facts.begin(), matrices->facts.end());
  }

  // Asks for the algorithms that fit the workspace and the alignments, the best first.
  cublasStatus_t suggest(cublasLtHandle_t handle,
                         std::vector<cublasLtMatmulHeuristicResult_t>& found) const {
    cublasLtMatmulPreference_t wishes = nullptr;
    check_cublas(cublasLtMatmulPreferenceCreate(&wishes), "describing a product");
    const Owned<cublasLtMatmulPreference_t, cublasLtMatmulPreferenceDestroy> owner(wishes);
    const auto setter = cublasLtMatmulPreferenceSetAttribute;
    set(setter, wishes, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, workspace_bytes);
    // The parts of a split contraction are summed in fp32, in a fixed order.
    set(setter, wishes, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
        uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
    set(setter, wishes, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, first.alignment);
    set(setter, wishes, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, second.alignment);
    set(setter, wishes, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, addend.alignment);
    set(setter, wishes, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, output.alignment);
    int count = 0;
    const cublasStatus_t status = cublasLtMatmulAlgoGetHeuristic(
        handle, description.get(), first.layout.get(), second.layout.get(), addend.layout.get(),
        output.layout.get(), wishes, static_cast<int>(found.size()), found.data(), &count);
    found.resize(status == CUBLAS_STATUS_SUCCESS ? count : 0);
    return status;
  }

  // Writes to `result`, which stands in for the output, also where that is the addend.
  cublasStatus_t launch(cublasLtHandle_t handle, const cublasLtMatmulAlgo_t& algorithm,
                        std::byte* result, cudaStream_t stream) const {
    const float alpha = 1;
    return cublasLtMatmul(handle, description.get(), &alpha, first.address, first.layout.get(),
                          second.address, second.layout.get(), &beta,
                          addend.address == output.address ? result : addend.address,
                          addend.layout.get(), result, output.layout.get(), &algorithm, workspace,
                          workspace_bytes, stream);
  }

  Matrices first, second, addend, output;
  std::byte* workspace;
  uint64_t workspace_bytes;
  float beta;
  Owned<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy> description;
  std::vector<int64_t> facts;
};

Cublas::Cublas() {
  cublasLtHandle_t handle = nullptr;
  check_cublas(cublasLtCreate(&handle), "starting");
  handle_.reset(handle);
}

// The heuristic may call a product invalid that is merely thin, and an algorithm that it names may
// still fail to launch. So the trial launches it: on the real operands, whatever they hold by now,
// and into memory of its own. Without room for that, the first algorithm is trusted.
std::optional<cublasLtMatmulAlgo_t> Cublas::find_algorithm(const LaunchList& list,
                                                           const Matmul& matmul) {
  std::vector<cublasLtMatmulHeuristicResult_t> candidates(4);
  cublasStatus_t status = matmul.suggest(handle_.get(), candidates);
  if (status != CUBLAS_STATUS_NOT_SUPPORTED && status != CUBLAS_STATUS_INVALID_VALUE)
    check_cublas(status, "choosing an algorithm");
  Trial trial(list.libraries);
  const int64_t lead = matmul.output.alignment % 256;  // Keeps the output's alignment.
  std::byte* room = trial.try_to_allocate(lead + matmul.output.bytes);
  for (const cublasLtMatmulHeuristicResult_t& candidate : candidates) {
    if (candidate.state != CUBLAS_STATUS_SUCCESS) continue;
    if (room == nullptr) return candidate.algo;
    status = matmul.launch(handle_.get(), candidate.algo, room + lead, trial.stream());
    trial.wait();
    if (status == CUBLAS_STATUS_SUCCESS) return candidate.algo;
    // This also clears the error, which a later call would report.
    const bool lacks_room = cudaGetLastError() == cudaErrorMemoryAllocation;
    if (lacks_room || status == CUBLAS_STATUS_ALLOC_FAILED) return candidate.algo;
  }
  last_refusal_ =
      status == CUBLAS_STATUS_SUCCESS ? "it names none" : cublasLtGetStatusString(status);
  return std::nullopt;
}

bool Cublas::try_plan(LaunchList& list, const Product& product, const View& workspace) {
  const auto matmul = std::make_shared<const Matmul>(list, product, workspace);
  auto known = algorithms_.find(matmul->facts);
  if (known == algorithms_.end())
    known = algorithms_.emplace(matmul->facts, find_algorithm(list, *matmul)).first;
  const std::optional<cublasLtMatmulAlgo_t>& found = known->second;
  if (!found) return false;
  list.launches.emplace_back(
      [matmul, algorithm = *found, handle = handle_.get()](cudaStream_t stream) {
        check_cublas(matmul->launch(handle, algorithm, matmul->output.address, stream),
                     "launching a product");
      });
  return true;
}

std::string cublas_version() {
  const size_t version = cublasLtGetVersion();
  return fmt::format("cuBLASLt {}.{}.{}", version / 10000, version / 100 % 100, version % 100);
}

}  // namespace weft::kernels::cuda
