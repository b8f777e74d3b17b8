// The stand-in for cuBLASLt: column-major arithmetic as its manual states it, and stricter checks
// than the library's own. WEFT_EMULATOR_CUBLAS makes it fail, as docs/gpus.md lists.

#include <cublasLt.h>

#include <algorithm>
#include <cstring>

#include "tests/emulator/multiply.h"
#include "tests/emulator/streams.h"

using namespace weft::emulator;

struct cublasLtContext {};

namespace {

struct Layout {
  cudaDataType type;
  int64_t rows, cols, pitch;
  int32_t batch = 1;
  int64_t batch_stride = 0;

  int64_t element_bytes() const { return type == CUDA_R_16BF ? 2 : 4; }
  size_t bytes() const {
    return ((batch - 1) * batch_stride + (cols - 1) * pitch + rows) * element_bytes();
  }
  Matrix at(const void* data, int index, int32_t operation = CUBLAS_OP_N) const {
    char* start =
        static_cast<char*>(const_cast<void*>(data)) + index * batch_stride * element_bytes();
    const bool plain = operation == CUBLAS_OP_N;
    return {start, type == CUDA_R_16BF, plain ? 1 : pitch, plain ? pitch : 1};
  }
};

struct Description {
  cublasComputeType_t compute;
  int32_t on_a = CUBLAS_OP_N, on_b = CUBLAS_OP_N;
  uint32_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  const void* bias = nullptr;
};

// An algorithm is the preference that it was chosen under, and counts on all of it.
struct Preference {
  uint64_t workspace = 0;
  uint32_t reductions = CUBLASLT_REDUCTION_SCHEME_MASK;
  uint32_t alignments[4] = {256, 256, 256, 256};
  bool launches = true;
};
static_assert(sizeof(Preference) <= sizeof(cublasLtMatmulAlgo_t));

template <class T, class Handle>
T& as(Handle handle) {
  return *reinterpret_cast<T*>(handle);
}

template <class T, class Handle>
cublasStatus_t create(Handle* handle, T value) {
  *handle = reinterpret_cast<Handle>(new T(value));
  return CUBLAS_STATUS_SUCCESS;
}

template <class T, class Handle>
cublasStatus_t destroy(Handle handle) {
  delete &as<T>(handle);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t invalid(const char* problem) {
  return reject(CUBLAS_STATUS_INVALID_VALUE, std::string("cuBLASLt: ") + problem);
}

template <class T>
cublasStatus_t assign(T& field, const void* value, size_t bytes) {
  if (bytes != sizeof(T)) return invalid("an attribute has the wrong size");
  std::memcpy(&field, value, bytes);
  return CUBLAS_STATUS_SUCCESS;
}

struct Problem {
  Description description;
  Layout a, b, c, d;

  int64_t depth() const { return description.on_a == CUBLAS_OP_N ? a.cols : a.rows; }
  bool has_bias() const { return (description.epilogue & CUBLASLT_EPILOGUE_BIAS) != 0; }

  cublasStatus_t check() const {
    const bool plain_a = description.on_a == CUBLAS_OP_N, plain_b = description.on_b == CUBLAS_OP_N;
    if ((plain_a ? a.rows : a.cols) != d.rows || (plain_b ? b.cols : b.rows) != d.cols ||
        (plain_b ? b.rows : b.cols) != depth() || c.rows != d.rows || c.cols != d.cols ||
        a.batch != d.batch || b.batch != d.batch || c.batch != d.batch) {
      return invalid("the shapes of a product do not agree");
    }
    if (a.type != b.type || c.type != d.type || (d.type == CUDA_R_16BF && a.type != d.type) ||
        (description.compute != CUBLAS_COMPUTE_32F && a.type != CUDA_R_32F)) {
      return CUBLAS_STATUS_NOT_SUPPORTED;
    }
    return CUBLAS_STATUS_SUCCESS;
  }
};

}  // namespace

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  const ApiCall call;
  machine().touch();
  return create(handle, cublasLtContext{});
}
cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) { return destroy<cublasLtContext>(handle); }
size_t cublasLtGetVersion() { return CUBLAS_VERSION; }
const char* cublasLtGetStatusString(cublasStatus_t /*status*/) {
  return "the emulator turned the call down";
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* layout, cudaDataType type,
                                          uint64_t rows, uint64_t cols, int64_t pitch) {
  if (rows == 0 || cols == 0) return invalid("a matrix is empty");
  if (pitch < static_cast<int64_t>(rows))
    return invalid("a leading dimension is less than the rows");
  if (type != CUDA_R_16BF && type != CUDA_R_32F) return invalid("a type is not emulated");
  return create(layout,
                Layout{type, static_cast<int64_t>(rows), static_cast<int64_t>(cols), pitch});
}
cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) {
  return destroy<Layout>(layout);
}
cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t handle,
                                                cublasLtMatrixLayoutAttribute_t attribute,
                                                const void* value, size_t bytes) {
  auto& layout = as<Layout>(handle);
  switch (attribute) {
    case CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT: return assign(layout.batch, value, bytes);
    case CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET:
      return assign(layout.batch_stride, value, bytes);
    default: return invalid("an attribute is not emulated");
  }
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* description,
                                        cublasComputeType_t compute, cudaDataType_t scale) {
  if (scale != CUDA_R_32F ||
      (compute != CUBLAS_COMPUTE_32F && compute != CUBLAS_COMPUTE_32F_FAST_TF32)) {
    return invalid("a compute or scale type is not emulated");
  }
  return create(description, Description{compute});
}
cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t description) {
  return destroy<Description>(description);
}
cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t handle,
                                              cublasLtMatmulDescAttributes_t attribute,
                                              const void* value, size_t bytes) {
  auto& description = as<Description>(handle);
  switch (attribute) {
    case CUBLASLT_MATMUL_DESC_TRANSA: return assign(description.on_a, value, bytes);
    case CUBLASLT_MATMUL_DESC_TRANSB: return assign(description.on_b, value, bytes);
    case CUBLASLT_MATMUL_DESC_EPILOGUE: return assign(description.epilogue, value, bytes);
    case CUBLASLT_MATMUL_DESC_BIAS_POINTER: return assign(description.bias, value, bytes);
    default: return invalid("an attribute is not emulated");
  }
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* preference) {
  return create(preference, Preference{});
}
cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t preference) {
  return destroy<Preference>(preference);
}
cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t handle,
                                                    cublasLtMatmulPreferenceAttributes_t attribute,
                                                    const void* value, size_t bytes) {
  auto& wishes = as<Preference>(handle);
  switch (attribute) {
    case CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES: return assign(wishes.workspace, value, bytes);
    case CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK: return assign(wishes.reductions, value, bytes);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES:
      return assign(wishes.alignments[0], value, bytes);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES:
      return assign(wishes.alignments[1], value, bytes);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES:
      return assign(wishes.alignments[2], value, bytes);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES:
      return assign(wishes.alignments[3], value, bytes);
    default: return invalid("an attribute is not emulated");
  }
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t /*handle*/,
                                              cublasLtMatmulDesc_t description,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preference, int wanted,
                                              cublasLtMatmulHeuristicResult_t* results,
                                              int* found) {
  const Problem problem{as<Description>(description), as<Layout>(a), as<Layout>(b), as<Layout>(c),
                        as<Layout>(d)};
  *found = 0;
  if (const cublasStatus_t status = problem.check(); status != CUBLAS_STATUS_SUCCESS) return status;
  const std::string lacking = setting("WEFT_EMULATOR_CUBLAS");
  if (lacking == "all") return CUBLAS_STATUS_NOT_SUPPORTED;
  if (lacking == "epilogues" && problem.description.epilogue != CUBLASLT_EPILOGUE_DEFAULT) {
    return CUBLAS_STATUS_SUCCESS;
  }
  if (lacking == "thin" && std::min(problem.d.rows, problem.d.cols) == 1)
    return CUBLAS_STATUS_INVALID_VALUE;
  for (; *found < std::min(wanted, 2); ++*found) {
    Preference algorithm = as<Preference>(preference);
    algorithm.launches = lacking != "launches" && (lacking != "first" || *found > 0);
    results[*found] = {.workspaceSize = algorithm.workspace};
    std::memcpy(&results[*found].algo, &algorithm, sizeof algorithm);
  }
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t /*handle*/, cublasLtMatmulDesc_t description,
                              const void* alpha_at, const void* a, cublasLtMatrixLayout_t of_a,
                              const void* b, cublasLtMatrixLayout_t of_b, const void* beta_at,
                              const void* c, cublasLtMatrixLayout_t of_c, void* d,
                              cublasLtMatrixLayout_t of_d, const cublasLtMatmulAlgo_t* algorithm,
                              void* workspace, size_t workspace_bytes, cudaStream_t stream) {
  const ApiCall call;
  const Problem p{as<Description>(description), as<Layout>(of_a), as<Layout>(of_b),
                  as<Layout>(of_c), as<Layout>(of_d)};
  if (const cublasStatus_t status = p.check(); status != CUBLAS_STATUS_SUCCESS) return status;
  const auto fits = [](const void* data, size_t bytes, uint64_t alignment, uint64_t step = 0) {
    return machine().is_device(data, bytes) &&
           (reinterpret_cast<uint64_t>(data) | step) % alignment == 0;
  };
  const auto& chosen = as<const Preference>(algorithm);
  if (!chosen.launches) return CUBLAS_STATUS_EXECUTION_FAILED;
  const std::pair<const void*, Layout> matrices[] = {{a, p.a}, {b, p.b}, {c, p.c}, {d, p.d}};
  for (int i = 0; i < 4; ++i) {
    const auto& [data, layout] = matrices[i];
    if (!fits(data, layout.bytes(), chosen.alignments[i],
              layout.batch_stride * layout.element_bytes())) {
      return invalid("a matrix leaves device memory, or is less aligned than the algorithm needs");
    }
  }
  // The real library takes such a bias, and its kernel may then fault.
  if (p.has_bias() && !fits(p.description.bias, p.d.rows * p.d.element_bytes(), 16)) {
    fault("cuBLASLt: the bias leaves device memory or does not start on 16 bytes");
  }
  if (workspace_bytes < chosen.workspace ||
      (workspace_bytes > 0 && !fits(workspace, workspace_bytes, 256))) {
    return invalid("the workspace is too small, leaves device memory or is misaligned");
  }

  const auto work = [=, alpha = as<const float>(alpha_at), beta = as<const float>(beta_at)] {
    machine().unlock_memory();
    ++machine().counters.kernels;
    // Spoiling a word in each 4 KB shows soon enough that somebody else lives there.
    for (size_t at = 0; at + 4 <= workspace_bytes; at += 4096) {
      std::memset(static_cast<char*>(workspace) + at, kPoison, 4);
    }
    const bool relu = (p.description.epilogue & CUBLASLT_EPILOGUE_RELU) != 0;
    const Matrix bias = p.d.at(p.description.bias, 0);
    for (int batch = 0; batch < p.d.batch; ++batch) {
      const Matrix addend = p.c.at(c, batch), result = p.d.at(d, batch);
      multiply(
          p.a.at(a, batch, p.description.on_a), p.b.at(b, batch, p.description.on_b), p.d.rows,
          p.d.cols, p.depth(), p.description.compute == CUBLAS_COMPUTE_32F_FAST_TF32,
          [&](int64_t j, const float* sums) {
            for (int64_t i = 0; i < p.d.rows; ++i) {
              float x = alpha * sums[i];
              if (beta != 0) x += beta * addend.get(i, j);
              if (p.has_bias()) {  // As some real kernels do, after rounding to the result's type.
                result.set(i, j, x);
                x = result.get(i, j) + bias.get(i, 0);
              }
              result.set(i, j, relu && x < 0 ? 0 : x);
            }
          });
    }
    return true;
  };
  return enqueue_launch(stream, work) == cudaSuccess ? CUBLAS_STATUS_SUCCESS
                                                     : CUBLAS_STATUS_EXECUTION_FAILED;
}
