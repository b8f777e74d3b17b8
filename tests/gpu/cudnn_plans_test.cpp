// weft's graphs under the real cuDNN, which plans for a GPU from a description of it.
#include <dlfcn.h>
#include <gmock/gmock.h>

#include "kernels/cuda/cudnn/engine.h"
#include "layouts/error.h"
#include "tests/gpu/cudnn_cases.h"

namespace weft::kernels::cuda::cudnn {
namespace {

struct Gpu {
  const char* name;
  int version, processors, shared_bytes;
};

class RealCudnn : public testing::TestWithParam<Gpu> {
 protected:
  void SetUp() override {
    // Without a library of this name cuDNN hides the engines that it compiles at run time. The
    // toolkit's stub lets it compile them, and then fails to load them.
    compiles = dlopen("libcuda.so.1", RTLD_NOW) != nullptr ||
               dlopen(WEFT_DRIVER_STUB, RTLD_NOW) != nullptr;
    try {
      api_ = std::make_unique<Api>();
    } catch (const Error& error) {
      GTEST_SKIP() << error.what();
    }
  }

  // Why the call's first piece gets no plan, or "".
  std::string obstacle(const Call& call, bool tf32) const {
    const std::optional<Cut> cut = offer_of(call);
    if (!cut) return "it is not offered";
    Call piece = pieces_of(call, *cut)[0];
    const Demands demands = demands_of(piece, tf32);
    Scratch scratch(piece);
    const CudnnScratch room = cudnn_scratch(piece, scratch);
    std::ranges::copy(room.widened, piece.inputs.begin());
    try {
      choose_engine(std::holds_alternative<Attention>(piece.kernel)
                        ? attention_graph(*api_, piece, room)
                        : convolution_graph(*api_, piece, room.filters),
                    description(), demands);
    } catch (const Error& error) {
      return error.what();
    }
    return "";
  }

  bool compiles = false;

 private:
  Descriptor description() const {
    const Gpu& gpu = GetParam();
    const std::string json = fmt::format(
        R"({{"deviceName": "{}", "deviceVer": {}, "multiProcessorCount": {},
        "maxSharedMemoryPerBlockOptin": {}, "maxSharedMemoryPerBlock": 49152,
        "reservedSharedMemoryPerBlock": 1024, "totalGlobalMem": 85000000000,
        "l2CacheSize": 41943040, "smClockRateKHz": 1500000, "memClockRateKHz": 2000000,
        "warpSize": 32, "regsPerBlock": 65536, "maxRegistersPerSM": 65536, "maxCtasPerSM": 32,
        "maxThreadsPerBlock": 1024, "maxThreadsPerSM": 2048, "maxBlockSize": [1024, 1024, 64],
        "maxGridSize": [2147483647, 65535, 65535], "supportCoopLaunch": 1, "isTccDriver": 0,
        "pciDeviceId": 0, "cudaDeviceId": 0, "driverVer": {}}})",
        gpu.name, gpu.version, gpu.processors, gpu.shared_bytes, CUDART_VERSION);
    return Descriptor(*api_, CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR)
        .set(CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, std::vector(json.begin(), json.end()))
        .finalize("describing a GPU");
  }

  std::unique_ptr<Api> api_;
};

TEST_P(RealCudnn, PlansConvolutionsWithinTheMemoryPlan) {
  test::Cases cases = test::cudnn_cases("convolution");
  for (const DType type : {DType::f32, DType::bf16}) {
    test::add_convolution(cases, type, {64, 28, 28, 1}, {64, 24, 24, 20}, {5}, {5});
    test::add_convolution(cases, type, {64, 12, 12, 20}, {64, 8, 8, 50}, {5}, {5});
    test::add_convolution(cases, type, {256, 56, 56, 64}, {256, 56, 56, 64}, {3, 1, 1}, {3, 1, 1});
    test::add_convolution(cases, type, {64, 224, 224, 3}, {64, 112, 112, 64}, {7, 2, 3}, {7, 2, 3});
  }
  for (const test::KernelCase& test : cases) {
    for (const bool tf32 : {false, true}) EXPECT_EQ(obstacle(test.call, tf32), "") << test.name;
  }
}

TEST_P(RealCudnn, CompilesAttentionWithinTheMemoryPlan) {
  if (!compiles) GTEST_SKIP() << "there is neither a driver nor the toolkit's stub of one";
  test::Cases cases;
  test::add_attention(cases, {16, 12, 1024, 64}, 1024, true);
  test::add_attention(cases, {1, 2, 30, 24}, 140, true, 17);
  test::add_masked_attention(cases);
  test::add_attention(cases, {.name = "Llama 3 ",
                              .kernel = {{}, 0.1F, true},
                              .q = {1, 32, 8192, 128},
                              .keys = 8192,
                              .group = 4});
  for (const test::KernelCase& test : cases) {
    EXPECT_THAT(obstacle(test.call, false),
                testing::AnyOf("", testing::HasSubstr("cuLibraryLoadData")))
        << test.name;
  }
}

INSTANTIATE_TEST_SUITE_P(, RealCudnn,
                         testing::Values(Gpu{"A100", 800, 108, 166912},
                                         Gpu{"H100", 900, 132, 232448}),
                         [](const auto& gpu) { return gpu.param.name; });

}  // namespace
}  // namespace weft::kernels::cuda::cudnn
