// Every case of the shared table on a GPU, and the sizes at which this back end changes its ways.
#include <gmock/gmock.h>

#include "kernels/cuda/steps/attention.h"
#include "kernels/cuda/steps/steps.h"
#include "tests/gpu/run_cases.h"

namespace weft::test {
namespace {

using namespace kernels;
using enum DType;

// With weft's own kernels. cudnn_test.cpp has the cases that cuDNN takes.
void expect_right(const Cases& cases) {
  const Setting own("WEFT_CUDNN", "0");
  EXPECT_EQ(warnings_of(cases), "") << "a fast path gave way";
}

class GpuKernels : public testing::TestWithParam<std::string> {};

TEST_P(GpuKernels, MatchTheReference) { expect_right(kernel_cases(GetParam())); }

INSTANTIATE_TEST_SUITE_P(, GpuKernels, testing::ValuesIn(kernel_families()),
                         [](const auto& family) { return family.param; });

TEST(GpuProducts, DoWithoutWhatCublasTurnsDown) {
  if (real_gpus() > 0) GTEST_SKIP() << "only the emulator fails on request";
  Cases cases = kernel_cases("gemm");
  std::erase_if(cases, [](const KernelCase& test) {
    return test.call.outputs[0].elements() * test.call.inputs[0].extents[2] > 100000;
  });
  for (const char* fault : {"epilogues", "first"}) {
    const Setting lacking("WEFT_EMULATOR_CUBLAS", fault);
    expect_right(cases);
  }
  for (const char* fault : {"all", "thin", "launches"}) {
    const Setting lacking("WEFT_EMULATOR_CUBLAS", fault);
    EXPECT_EQ(count_of(warnings_of(cases), "warning: cuBLASLt has no algorithm"), 1) << fault;
  }
}

// The three products of a layer with an odd width.
TEST(GpuProducts, PadOddSizes) {
  const Placing by_rows = row_major(3), by_cols{{0, 2, 1}};
  Cases cases;
  Builder(cases, "odd n", Gemm{true, false, true})
      .in(bf16, {1, 512, 256})
      .in(bf16, {1, 256, 1027}, by_cols, {})
      .in(bf16, {1027})
      .out(bf16, {1, 512, 1027});
  Builder(cases, "odd k", Gemm{})
      .in(bf16, {1, 512, 1027})
      .in(bf16, {1, 1027, 256}, by_rows, {})
      .out(bf16, {1, 512, 256});
  Builder(cases, "odd m", Gemm{false, true})
      .in(bf16, {1, 1027, 512}, by_cols, {})
      .in(bf16, {1, 512, 256})
      .in(f32, {1, 1027, 256})
      .out_in_place(2);
  for (const KernelCase& test : cases) {
    EXPECT_GT(scratch_bytes(test.call, Backend::cuda), 32 << 20) << test.name;
  }
  expect_right(cases);
}

TEST(GpuConvolution, WorksInBands) {
  using enum Convolution::Pass;
  const Sweep rows{9, 2, 3}, cols{9, 1, 4};
  const Extents x = {3, 301, 160, 3}, w = {9, 9, 3, 1}, y = {3, 150, 160, 1};
  Cases cases;
  Builder(cases, "forward", Convolution{forward, rows, cols, true})
      .in(f32, x)
      .in(f32, w)
      .in(bf16, {1})
      .out(bf16, y);
  Builder(cases, "input", Convolution{input_gradient, rows, cols})
      .in(f32, y)
      .in(f32, w)
      .out(f32, x);
  Builder(cases, "filter", Convolution{filter_gradient, rows, cols})
      .in(bf16, x)
      .in(bf16, y)
      .out(bf16, w);
  for (const KernelCase& test : cases) {
    const auto is_band = [](const cuda::Step& step) {
      return step.routine == cuda::Routine::unfold || step.routine == cuda::Routine::fold;
    };
    EXPECT_GT(std::ranges::count_if(cuda::steps_of(test.call, false).list, is_band), 1)
        << test.name;
  }
  expect_right(cases);
}

TEST(GpuConvolution, NeedsBoundedScratch) {
  Cases cases;
  const Extents image = {8, 4096, 4096, 64};
  Builder(cases, "huge", Convolution{Convolution::Pass::forward, {3, 1, 1}, {3, 1, 1}})
      .in(f32, image)
      .in(f32, {3, 3, 64, 64})
      .out(f32, image);
  EXPECT_LT(scratch_bytes(cases[0].call, Backend::cuda), 128 << 20);
}

TEST(GpuSegments, TakeMoreThanOneLaunchHolds) {
  constexpr int kSegments = 1100;
  const Expr square{{{Fn::input}, {Fn::mul, {0, 0}}}, {1}};
  Cases cases;
  Builder map(cases, "map", Map{square, kSegments});
  for (int s = 0; s < kSegments; ++s) map.offset(s % 3).in(f32, {s % 50}).out(f32, {s % 50});
  Builder reduce(cases, "reduce", Reduce{square, Reduction::sum, 1, kSegments});
  for (int s = 0; s < kSegments; ++s) reduce.offset(s % 3).in(f32, {s == 7 ? 9000 : s % 50});
  reduce.out(f32, {});
  expect_right(cases);
}

TEST(GpuScatter, SortsLongChunksByThreeBytes) {
  Cases cases;
  Builder(cases, "many positions", ScatterAdd{2})
      .in(bf16, {1, 40000, 3})
      .in(i32, {1, 40000}, {.low = 0, .high = 80, .zeros = 0.3})
      .out(f32, {1, 70, 3});
  Builder(cases, "many rows", ScatterAdd{})
      .in(f32, {1, 3000, 1})
      .in(i32, {1, 3000}, {.low = 0, .high = 70000, .zeros = 0.1})
      .out(f32, {1, 66000, 1});
  expect_right(cases);
}

// Large calls get kernels of their own, with their sizes built in and several packs in flight.
TEST(GpuFormulas, AreTunedToLargeCalls) {
  const Expr sum{{{Fn::input, {0}}, {Fn::input, {1}}, {Fn::add, {0, 1}}}, {2}};
  const Expr masked{{{Fn::input, {0}}, {Fn::coarse_uniform, {1, 2}, 0, 9}, {Fn::mul, {0, 1}}},
                    {2, 2}};
  Cases cases;
  const Extents wide = {1030, 1061}, tall = {17000, 64};
  const Placing padded = row_major(2, 3);
  Builder(cases, "ragged", Map{sum})
      .in(bf16, wide, padded, {})
      .in(f32, wide, {{0}}, {})
      .out_in_place(0);
  Builder(cases, "transposed", Map{sum})
      .in(f32, {300, 256}, {{1, 0}}, {})
      .in(bf16, {300, 256})
      .out(f32, {300, 256});
  Builder(cases, "bias gradient", Reduce{masked, Reduction::sum, 1})
      .in(bf16, {64, 17000}, {{1, 0}}, {})
      .counter({64, 17000}, {1, 64}, 1 << 20)
      .in(i32, {64, 17000}, {}, {1, 99})
      .out(f32, {64})
      .out_in_place(0);
  Builder(cases, "rows", Reduce{identity_expr(), Reduction::log_sum_exp, 1})
      .in(bf16, wide, padded, {})
      .out(f32, {wide[0]});
  Builder(cases, "all", Reduce{identity_expr(), Reduction::max, 2}).in(f32, tall).out(f32, {});
  Builder segments(cases, "segments", Reduce{identity_expr(), Reduction::sum, 1, 3});
  segments.in(f32, {2200000}, {0, 1}).in(f32, {77}).offset(1).in(f32, {9000}).out(f32, {});
  expect_right(cases);
}

// More blocks than one level of the tree of shares joins.
TEST(GpuLayerNorm, SumsTheSharesOfManyBlocks) {
  const Extents e = {2100, 40};
  Cases cases;
  Builder(cases, "gradient", LayerNormGradient{false, true})
      .in(bf16, e)
      .in(bf16, e)
      .in(f32, {e[1]})
      .in(f32, {e[0]})
      .in(f32, {e[0]}, {0.5, 2})
      .out(bf16, e)
      .out(f32, {e[1]})
      .out(f32, {e[1]})
      .out(f32, {e[1]});
  expect_right(cases);
}

TEST(GpuAttention, RunsOnTensorCores) {
  struct Shape {
    int64_t queries, keys, depth;
    bool causal;
    float dropout;
  };
  Cases cases;
  for (const Shape& s : {Shape{200, 200, 64, true, 0}, Shape{1, 77, 32, true, 0},
                         Shape{70, 33, 24, false, 0.25F}, Shape{40, 150, 128, true, 0},
                         Shape{90, 90, 128, true, 0.1F}, Shape{80, 144, 64, true, 0.5F}}) {
    const Extents q = {1, 2, s.queries, s.depth}, k = {1, 2, s.keys, s.depth};
    const Extents sums = {1, 2, s.queries}, scores = {1, 2, s.queries, s.keys};
    const Placing interleaved{{0, 2, 1, 3}, 8};
    for (bool gradient : {false, true}) {
      Builder b(cases, label(scores) + (gradient ? " gradient" : ""),
                Attention{gradient ? Attention::Pass::gradient : Attention::Pass::forward, 0.3F,
                          s.causal, s.keys - s.queries, s.dropout, 5});
      b.in(bf16, q, interleaved, {}).in(bf16, k, interleaved, {}).in(bf16, k);
      if (gradient) b.in(bf16, q).in(f32, sums).in(bf16, q, interleaved, {});
      if (s.dropout > 0)
        b.counter(scores, {0, 30000, 152, 1}, 8).in(i32, {}, {.low = 4, .high = 5});
      b.out(bf16, q, interleaved);
      gradient ? b.out(bf16, k).out(f32, k, interleaved) : b.out(f32, sums);
    }
  }
  for (const KernelCase& test : cases)
    EXPECT_GT(cuda::tensor_attention_depth(test.call), 0) << test.name;
  expect_right(cases);
}

}  // namespace
}  // namespace weft::test
