// The CPU kernels, on each instruction set that this processor runs.
#include <gmock/gmock.h>

#include <cmath>
#include <sstream>

#include "kernels/random.h"
#include "runtime/device/cpu/cpu_device.h"
#include "tests/kernels/builder.h"
#include "tests/kernels/on_cpu.h"
#include "tests/kernels/reference.h"
#include "tests/support/support.h"

namespace weft::test {
namespace {

using namespace kernels;
using enum DType;
using testing::HasSubstr;

class CpuKernels : public testing::TestWithParam<std::string> {};

TEST_P(CpuKernels, MatchTheReference) { check_everywhere(kernel_cases(GetParam()), {1, 3}); }

INSTANTIATE_TEST_SUITE_P(, CpuKernels, testing::ValuesIn(kernel_families()),
                         [](const auto& family) { return family.param; });

// The known answers that Random123 publishes for philox4x32-10.
TEST(Philox, GivesThePublishedNumbers) {
  EXPECT_THAT(coarse_draws(0, 0, 0).words,
              testing::ElementsAre(0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8));
  unsigned words[4] = {0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344};
  philox(0x299f31d0a4093822, words, [](unsigned word, unsigned factor, unsigned& high) {
    high = uint64_t{word} * factor >> 32;
    return word * factor;
  });
  EXPECT_THAT(words, testing::ElementsAre(0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1));
}

// Blocks of b follow each other along k, n and the batch, and there is work for every thread.
TEST(CpuThreads, ShareOutLargeCalls) {
  Cases cases;
  for (int flips = 0; flips < 4; ++flips) {
    const int a = flips % 2, b = flips / 2;
    const int64_t batch = 1 + a, m = b == 0 ? 101 : 53, k = 531, n = a == 0 ? 333 : 290;
    Builder(cases, fmt::format("gemm/{}", flips), Gemm{true, true, true})
        .in(f32, {batch, m, k}, {{0, 1 + a, 2 - a}}, {})
        .in(f32, {batch, k, n}, {{0, 1 + b, 2 - b}}, {})
        .in(f32, {n})
        .in(f32, {batch, m, n})
        .out_in_place(3);
  }
  Builder(cases, "convolution", Convolution{Convolution::Pass::forward, {3}, {3}, true})
      .in(f32, {3, 9, 9, 70})
      .in(f32, {3, 3, 70, 81})
      .in(f32, {81})
      .out(f32, {3, 7, 7, 81});
  check_everywhere(cases, {4});
}

Call unary(Fn fn, int64_t first, int64_t count) {
  return {Map{{{{Fn::input}, {fn}}, {1}}},
          {dense_view(0, f32, {count}, first)},
          {dense_view(0, f32, {count}, first)}};
}

std::vector<float> run_on(std::vector<float> values, const std::vector<Call>& calls) {
  Cluster cluster;
  const auto device = make_cpu_device(cluster, 1);
  Program program{{{Region::state, 4 * std::ssize(values)}}};
  for (const Call& call : calls) program.instructions.push_back({call});
  device->reserve(program.buffers[0].bytes, 0);
  device->write_state(0, std::as_bytes(std::span(values)));
  device->load(program, false)->launch();
  device->read_state(0, std::as_writable_bytes(std::span(values)));
  return values;
}

// Of both signs, with sizes from e^-20 to 80.
std::vector<float> samples(int64_t count) {
  std::vector<float> values(count);
  for (int64_t i = 0; i < count; ++i) {
    values[i] = (i % 2 == 0 ? 1 : -1) * std::exp(4.38F - 24 * std::pow(random_uniform(1, i), 3.F));
  }
  return values;
}

TEST(CpuFunctions, AreGoodToFourUnitsInTheLastPlace) {
  for (Fn fn : {Fn::exp, Fn::log, Fn::tanh, Fn::erf, Fn::sigmoid}) {
    std::vector<float> x = samples(50000);
    for (float& value : x) value = fn == Fn::log ? std::abs(value) : value;
    const Call call = unary(fn, 0, std::ssize(x));
    const Values exact = reference(call, {Values(x.begin(), x.end())})[0];
    on_each_set([&] {
      const std::vector<float> y = run_on(x, {call});
      for (size_t i = 0; i < x.size(); ++i) {
        const double unit = std::ldexp(1, std::ilogb(exact[i]) - 23);
        ASSERT_LE(std::abs(y[i] - exact[i]), 4 * unit) << name_of(fn) << " of " << x[i];
      }
    });
  }
}

TEST(CpuFunctions, GiveTheSameBitsAtEveryPosition) {
  const std::vector<float> x = samples(703);
  for (Fn fn : {Fn::exp, Fn::tanh, Fn::erf, Fn::sin, Fn::gelu_tanh, Fn::gelu_tanh_slope}) {
    std::vector<Call> pieces;
    for (int64_t first = 0, count = 1; first < x.size(); first += count++) {
      pieces.push_back(unary(fn, first, count));
    }
    on_each_set(
        [&] { EXPECT_EQ(run_on(x, pieces), run_on(x, {unary(fn, 0, 703)})) << name_of(fn); });
  }
}

TEST(CpuFunctions, FlushDenormalsOnlyDuringARun) {
  EXPECT_EQ(run_on({-95}, {unary(Fn::exp, 0, 1)})[0], 0);
  const volatile float small = 1e-30F;
  EXPECT_GT(small * 1e-10F, 0);
}

// Code for one instruction set must never stand in for another's at link time.
TEST(CpuLoops, ExportNothingOutsideTheirNamespace) {
  for (const std::string set : {"avx2", "avx512"}) {
    const auto folder = build_path("kernels/CMakeFiles/weft_loops_" + set + ".dir/cpu/simd");
    if (!std::filesystem::exists(folder)) GTEST_SKIP() << "this build has no objects for AVX";
    const Outcome symbols = run("nm -gC --defined-only " + quote(folder) + "/*.o | grep ' [TW] '");
    ASSERT_THAT(symbols.out, HasSubstr("make_loops")) << symbols.err;
    std::istringstream lines(symbols.out);
    for (std::string line; std::getline(lines, line);) EXPECT_THAT(line, HasSubstr(set + "::"));
  }
}

}  // namespace
}  // namespace weft::test
