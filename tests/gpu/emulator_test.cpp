// Faults planted for the emulator to catch, each beside the same code without the fault.
#include <cublasLt.h>
#include <gmock/gmock.h>

#include "runtime/device/cuda/handles.h"
#include "tests/emulator/static_prelude.h"
#include "tests/support/gpus.h"

namespace weft::test {
namespace {

using namespace weft::cuda;
using testing::ElementsAre;
using testing::HasSubstr;

class Emulator : public testing::Test {
 protected:
  float* upload(const std::vector<float>& values) {
    memory_.push_back(allocate(std::ssize(values) * 4));
    check(cudaMemcpyAsync(memory_.back().get(), values.data(), values.size() * 4,
                          cudaMemcpyHostToDevice, stream.get()),
          "uploading");
    return reinterpret_cast<float*>(memory_.back().get());
  }
  std::vector<float> download(const void* from, size_t count) const {
    std::vector<float> values(count);
    check(cudaMemcpyAsync(values.data(), from, count * 4, cudaMemcpyDeviceToHost, stream.get()),
          "downloading");
    return values;
  }
  void launch(void (*kernel)(float*), float* data, const Stream& on) const {
    void* argument = &data;
    check(cudaLaunchKernel(kernel, dim3(1), dim3(64), &argument, 0, on.get()), "launching");
  }

  // op(a) b for column-major matrices with two rows; a has `cols` columns, and b has two.
  std::vector<float> product(const std::vector<float>& a, int cols, cublasOperation_t op) {
    cublasLtMatmulDesc_t description = nullptr;
    cublasLtMatrixLayout_t of_a = nullptr, square = nullptr;
    cublasLtMatmulPreference_t wishes = nullptr;
    cublasLtMatmulHeuristicResult_t best{};
    int found = 0;
    const float one = 1, zero = 0;
    float* d = upload({0, 0, 0, 0});
    const bool failed =
        cublasLtMatmulDescCreate(&description, CUBLAS_COMPUTE_32F, CUDA_R_32F) ||
        cublasLtMatmulDescSetAttribute(description, CUBLASLT_MATMUL_DESC_TRANSA, &op, sizeof op) ||
        cublasLtMatrixLayoutCreate(&of_a, CUDA_R_32F, 2, cols, 2) ||
        cublasLtMatrixLayoutCreate(&square, CUDA_R_32F, 2, 2, 2) ||
        cublasLtMatmulPreferenceCreate(&wishes) ||
        cublasLtMatmulAlgoGetHeuristic(nullptr, description, of_a, square, square, square, wishes,
                                       1, &best, &found) ||
        cublasLtMatmul(nullptr, description, &one, upload(a), of_a, upload({1, 0, 0, 10}), square,
                       &zero, d, square, d, square, &best.algo, nullptr, 0, stream.get());
    cublasLtMatmulDescDestroy(description);
    cublasLtMatrixLayoutDestroy(of_a);
    cublasLtMatrixLayoutDestroy(square);
    cublasLtMatmulPreferenceDestroy(wishes);
    return failed ? std::vector<float>() : download(d, 4);
  }

  const Stream stream = make_stream(false);

 private:
  std::vector<DeviceMemory> memory_;
};

void write_one(float* x) { *x = 1; }

TEST_F(Emulator, CatchesAMissingEventWait) {
  const Stream other = make_stream(false);
  const Event event = make_event(false);
  const auto stale_reads = [&](bool waits) {
    int stale = 0;
    for (int run = 0; run < 20; ++run) {
      float* x = upload({0});
      launch(write_one, x, other);
      if (waits) order(other, event, stream);
      if (download(x, 1)[0] != 1) ++stale;
    }
    return stale;
  };
  EXPECT_EQ(stale_reads(true), 0);
  EXPECT_GT(stale_reads(false), 0);
}

TEST_F(Emulator, CatchesAMissingWaitForACollective) {
  EXPECT_EQ(run(on_emulated_gpus(2) + on_ranks(2) + gpu_scenario("missing-wait")).out, "wrong\n");
}

TEST_F(Emulator, CatchesASwappedTranspose) {
  EXPECT_THAT(product({1, 2, 3, 4}, 2, CUBLAS_OP_N), ElementsAre(1, 2, 30, 40));
  EXPECT_THAT(product({1, 2, 3, 4}, 2, CUBLAS_OP_T), ElementsAre(1, 3, 20, 40));
  testing::internal::CaptureStderr();
  EXPECT_THAT(product({1, 2, 3, 4, 5, 6}, 3, CUBLAS_OP_T), ElementsAre());
  EXPECT_THAT(testing::internal::GetCapturedStderr(),
              HasSubstr("shapes of a product do not agree"));
}

TEST_F(Emulator, CatchesCollectivesOutOfOrder) {
  const Outcome outcome = run(on_emulated_gpus(2) + on_ranks(2) + gpu_scenario("out-of-order"));
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("Collectives are out of order"));
}

TEST_F(Emulator, CatchesTwoRanksOnOneGpu) {
  const Outcome outcome =
      run("WEFT_SHARE_GPU=1 " + on_emulated_gpus(1) + on_ranks(2) + gpu_scenario("collectives"));
  EXPECT_THAT(outcome.err, HasSubstr("Duplicate GPU"));
}

TEST_F(Emulator, CatchesAHostReadOfDeviceMemory) {
  const volatile float* x = upload({7});
  EXPECT_DEATH(std::printf("%f", *x), "the host touched device memory");
}

TEST_F(Emulator, StartsMemoryAsNan) { EXPECT_TRUE(std::isnan(download(allocate(4).get(), 1)[0])); }

TEST_F(Emulator, CatchesAReturnBeforeABarrier) {
  const auto kernel = [](float* x) {
    if (static_cast<float>(threadIdx.x) < *x) __syncthreads();
  };
  float* all = upload({64});
  launch(kernel, all, stream);
  float* half = upload({32});
  launch(kernel, all, stream);
  EXPECT_DEATH((launch(kernel, half, stream), download(half, 1)), "returned before a barrier");
}

TEST_F(Emulator, CatchesAnAllocationInACapture) {
  testing::internal::CaptureStderr();
  check(cudaStreamBeginCapture(stream.get(), cudaStreamCaptureModeThreadLocal), "capturing");
  EXPECT_THAT(error_of([] { allocate(4); }), HasSubstr("allocating"));
  cudaGraph_t graph = nullptr;
  EXPECT_EQ(cudaStreamEndCapture(stream.get(), &graph), cudaErrorStreamCaptureInvalidated);
  EXPECT_THAT(testing::internal::GetCapturedStderr(), HasSubstr("during a capture"));
}

}  // namespace
}  // namespace weft::test
