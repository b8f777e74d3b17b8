// Generated kernels under the real NVRTC, which needs no GPU.
#include "kernels/cuda/nvrtc.h"

#include <gmock/gmock.h>

#include "kernels/cuda/source.h"
#include "tests/support/support.h"

namespace weft::kernels::cuda {
namespace {

using testing::HasSubstr;
using testing::Not;

// Every kind of input, and a formula that reads them all.
const std::vector<Access> kInputs = {{DType::f32},       {DType::bf16},
                                     {DType::i32},       {DType::bf16, false, true},
                                     {DType::i32, true}, {DType::i32, false, true}};

Expr formula(Fn last_function) {
  Expr expr{{{Fn::uniform, {4, 5}}, {.fn = Fn::constant, .value = 2}, {Fn::mul, {0, 1}}}};
  const auto last = [&] { return static_cast<int>(expr.terms.size()) - 1; };
  for (int i = 0; i < std::ssize(kInputs); ++i) {
    expr.terms.push_back({Fn::input, {i}});
    expr.terms.push_back({Fn::add, {last(), last() - 1}});
  }
  for (auto fn = static_cast<int>(Fn::neg); fn <= static_cast<int>(last_function); ++fn) {
    expr.terms.push_back({static_cast<Fn>(fn), {last(), 0, 1}});
  }
  expr.results = {last()};
  return expr;
}

class RealNvrtc : public testing::TestWithParam<int> {};

TEST_P(RealNvrtc, CompilesEveryFunctionAndLoop) {
  const auto expect_code = [&](const Expr& expr, const Signature& signature) {
    EXPECT_THAT(compile(source_of(expr, signature), GetParam()), testing::StartsWith("\177ELF"));
  };
  Expr everything = formula(Fn::select);
  everything.results.insert(everything.results.end(), {0, 2});
  expect_code(everything, {Loop::map, {}, kInputs, {DType::f32, DType::bf16, DType::i32}});
  const Expr plain = formula(Fn::neg);
  expect_code(plain, {Loop::map_segments, {}, kInputs, {DType::f32}});
  expect_code(plain, {Loop::reduce_segments, Reduction::sum, kInputs, {}});
  expect_code(plain, {Loop::reduce_along, Reduction::log_sum_exp, kInputs, {DType::f32}});
  expect_code(plain, {Loop::reduce_across, Reduction::max, kInputs, {DType::bf16}});
}

INSTANTIATE_TEST_SUITE_P(, RealNvrtc, testing::Values(80, 90));

// For an architecture that does not exist compile() gives PTX, which can be read.
TEST(GeneratedCode, MovesSixteenBytesAndKeepsAllInRegisters) {
  const Expr gelu{{{Fn::input}, {Fn::gelu_tanh}}, {1}};
  for (Loop loop : {Loop::map, Loop::map_segments, Loop::reduce_across}) {
    const std::string code =
        compile(source_of(gelu, {loop, {}, {{DType::bf16}}, {DType::f32}}), 99);
    EXPECT_THAT(code, testing::ContainsRegex("ld(.global)?.v4"));
    EXPECT_THAT(code, testing::ContainsRegex("st(.global)?.v4"));
    EXPECT_THAT(code, Not(HasSubstr(".local")));
  }
}

TEST(GeneratedCode, ShowsTheCompilersComplaint) {
  EXPECT_THAT(test::error_of([] { compile("int x = y;", 90); }), HasSubstr("\"y\" is undefined"));
}

}  // namespace
}  // namespace weft::kernels::cuda
