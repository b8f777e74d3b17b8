// Convolution and attention through cuDNN, and without it when it fails.
#include <gmock/gmock.h>

#include <cmath>
#include <map>

#include "kernels/random.h"
#include "tests/gpu/cudnn_cases.h"
#include "tests/gpu/run_cases.h"
#include "tests/kernels/reference.h"

namespace weft::test {
namespace {

using namespace kernels;
using cuda::cudnn::offer_of;
using testing::HasSubstr;

class GpuCudnn : public testing::Test {
 protected:
  void SetUp() override {
    Cluster cluster;
    if (std::ranges::count(open_gpu(cluster)->versions(), "no cuDNN") > 0) {
      GTEST_SKIP() << "cuDNN is not installed";
    }
  }
};

TEST_F(GpuCudnn, Convolves) { EXPECT_EQ(warnings_of(cudnn_cases("convolution")), ""); }

TEST_F(GpuCudnn, Attends) { EXPECT_EQ(warnings_of(cudnn_cases("attention")), ""); }

// Padding to eight channels, or to a tile of scores, makes these count as large.
TEST_F(GpuCudnn, WorksInPieces) {
  Cases cases;
  add_convolution(cases, DType::f32, {19, 500, 500, 1}, {19, 32, 32, 1}, {2, 16}, {2, 16});
  EXPECT_EQ(offer_of(cases.back().call).value_or(cuda::cudnn::Cut{}).batch, 16);
  add_attention(cases, {2, 8196, 2, 8}, 2, false);
  cases.erase(cases.end() - 2);  // The forward pass is not cut.
  EXPECT_EQ(offer_of(cases.back().call).value_or(cuda::cudnn::Cut{}).heads, 8192);
  EXPECT_EQ(warnings_of(cases), "");
}

// Each piece has whole groups of heads, and its own part of the lengths and of the bias.
TEST(CudnnOffers, CutGroupsAndMasksWithTheHeads) {
  Cases cases;
  add_attention(cases, {.kernel = {.scale = 0.3F},
                        .q = {3, 6, 5, 8},
                        .keys = 8,
                        .group = 2,
                        .ends = {{3, 1}},
                        .bias = {1, 6, 5, 8}});
  const KernelCase& test = cases.back();
  std::vector<Values> buffers;
  for (const KernelCase::Memory& memory : test.buffers) {
    for (Values& values = buffers.emplace_back(); std::ssize(values) < memory.elements;) {
      const double draw = random_uniform(buffers.size(), values.size());
      values.push_back(memory.type == DType::i32 ? std::ceil(8 * draw) : draw);
    }
  }
  const auto results_of = [&](const std::vector<Call>& calls) {
    std::map<std::pair<int, int64_t>, double> written;
    for (const Call& call : calls) {
      const std::vector<Values> results = reference(call, buffers);
      for (size_t o = 0; o < results.size(); ++o) {
        const std::vector<int64_t> places = places_of(call.outputs[o]);
        for (size_t i = 0; i < places.size(); ++i)
          written[{call.outputs[o].buffer, places[i]}] = results[o][i];
      }
    }
    return written;
  };
  EXPECT_EQ(results_of(cuda::cudnn::pieces_of(test.call, {2, 4})), results_of({test.call}));

  add_attention(cases,
                {.kernel = {.scale = 0.3F}, .q = {1, 24, 8192, 128}, .keys = 8192, .group = 3});
  EXPECT_EQ(offer_of(cases.back().call).value_or(cuda::cudnn::Cut{}).heads, 6);
}

TEST(CudnnOffers, TakeGroupsWindowsLengthsAndABias) {
  Cases cases;
  add_masked_attention(cases);
  for (const KernelCase& test : cases) EXPECT_TRUE(offer_of(test.call)) << test.name;
}

TEST(CudnnOffers, LeaveOutWhatItWouldComputeOtherwise) {
  for (const KernelCase& test : kernel_cases("attention")) {
    const auto& attention = std::get<Attention>(test.call.kernel);
    if (attention.dropout > 0 || attention.starts ||
        attention.pass == Attention::Pass::bias_gradient ||
        test.call.inputs[0].type == DType::f32) {
      EXPECT_FALSE(offer_of(test.call)) << test.name;
    }
  }
  Cases cases;
  add_convolution(cases, DType::f32, {1, 9, 9, 8}, {1, 6, 7, 8}, {3, 1, -1}, {3});
  add_convolution(cases, DType::f32, {1, 9, 9, 8}, {1, 5, 7, 8}, {3}, {3});
  for (const KernelCase& test : cases) EXPECT_FALSE(offer_of(test.call)) << test.name;
}

TEST(CudnnOffers, NeedBoundedScratch) {
  Cases cases;
  add_convolution(cases, DType::bf16, {4096, 56, 56, 64}, {4096, 56, 56, 64}, {3, 1, 1}, {3, 1, 1});
  add_attention(cases, {64, 16, 8192, 64}, 8192, true);
  for (const KernelCase& test : cases) {
    EXPECT_TRUE(offer_of(test.call)) << test.name;
    // At a context of 8,192, eight heads' scores take 1 GiB.
    const bool stores_scores = &test == &cases.back();
    EXPECT_LT(scratch_bytes(test.call, Backend::cuda), (stores_scores ? 1030 : 300) << 20)
        << test.name;
  }
}

TEST(CudnnOffers, GiveEachMultiprocessorSeveralTilesOfAGradient) {
  for (const int64_t context : {1024, 8192}) {
    Cases cases;
    add_attention(cases, {64, 12, context, 64}, context, true);
    const cuda::cudnn::Cut cut = offer_of(cases.back().call).value_or(cuda::cudnn::Cut{});
    EXPECT_GT(cut.batch * cut.heads * context / 128, 3 * 132) << context;
  }
}

TEST(BuggyCudnn, IsSparedAttention) {
  if (real_gpus() > 0) GTEST_SKIP() << "only the emulator's cuDNN changes its version on request";
  const Setting version("WEFT_EMULATOR_CUDNN", "9.10.1");
  Cases cases;
  add_attention(cases, {1, 2, 128, 16}, 128, true);
  EXPECT_EQ(warnings_of(cases), "");
}

// The windows skip every other pixel of x, whose gradient is zero.
TEST(BuggyCudnn, GivesWayIfItLeavesZerosUnwritten) {
  if (real_gpus() > 0) GTEST_SKIP() << "only the emulator's cuDNN fails on request";
  const Setting fault("WEFT_EMULATOR_CUDNN", "lazy");
  Cases cases;
  add_convolution(cases, DType::f32, {2, 8, 8, 8}, {2, 4, 4, 8}, {1, 2}, {1, 2});
  EXPECT_THAT(warnings_of(cases), HasSubstr("nan where the plain kernels gave 0"));
}

struct Fault {
  const char* name;
  int warnings;  // Of five calls, each made twice.
  const char* reason;
};

class FaultyCudnn : public testing::TestWithParam<Fault> {
 protected:
  void SetUp() override {
    if (real_gpus() > 0) GTEST_SKIP() << "only the emulator's cuDNN fails on request";
    for (int turn = 0; turn < 2; ++turn) {
      add_convolution(cases, DType::f32, {2, 7, 9, 8}, {2, 7, 9, 5}, {3, 1, 1}, {3, 1, 1});
      add_attention(cases, {1, 2, 20, 16}, 20, true);
    }
  }

  Cases cases;
  const Setting fault{"WEFT_EMULATOR_CUDNN", GetParam().name};
};

TEST_P(FaultyCudnn, GivesWayWithAWarning) {
  const std::string warnings = warnings_of(cases);
  EXPECT_EQ(count_of(warnings, "warning: cuDNN"), GetParam().warnings) << warnings;
  EXPECT_THAT(warnings, HasSubstr(GetParam().reason));
}

TEST_P(FaultyCudnn, IsLeftAloneIfTurnedOff) {
  for (const char* variable : {"WEFT_CUDNN", "WEFT_CUDA_FAST_PATHS"}) {
    const Setting off(variable, "0");
    EXPECT_EQ(warnings_of(cases), "") << variable;
  }
}

INSTANTIATE_TEST_SUITE_P(
    , FaultyCudnn,
    testing::Values(Fault{"absent", 1, "Install cuDNN 9, or set WEFT_CUDNN=0"},
                    Fault{"old", 1, "is cuDNN 9.1.0, and weft needs 9.10 or later"},
                    Fault{"refuses", 5, "cuDNN has no suitable engine"},
                    Fault{"greedy", 5, "and the memory plan has"},
                    Fault{"fails", 5, "cuDNN failed while launching a graph"},
                    Fault{"wrong", 5, "where the plain kernels gave"},
                    Fault{"dirty", 5, "nan where the plain kernels gave"},
                    Fault{"unsteady", 5, "two runs gave different bits"},
                    Fault{"tf32", 3, "input gradient (stride 1x1, padding 1x1; f32 2x7x9x5, f32"}),
    [](const auto& fault) { return fault.param.name; });

}  // namespace
}  // namespace weft::test
