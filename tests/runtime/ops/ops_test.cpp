#include <gmock/gmock.h>

#include <cmath>

#include "models/layers.h"
#include "runtime/train/session.h"
#include "tests/support/gpus.h"
#include "tests/support/ranks.h"

namespace weft::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::FloatNear;
using testing::HasSubstr;
using testing::Pointwise;

void expect_agreement(const std::string& launcher, const std::string& arguments) {
  const Outcome outcome =
      run(launcher + quote(build_path("tests/bin/ops_ranks")) + " " + arguments, 800);
  EXPECT_EQ(outcome.status, 0) << outcome.out << outcome.err;
}

TEST(EveryOp, AgreesWithFiniteDifferencesAndItsPlainForm) { expect_agreement("", "cpu 1 10"); }
TEST(EveryOp, AgreesOnFourRanks) { expect_agreement(on_ranks(4), "cpu 20 6"); }
TEST(EveryOp, AgreesOnSixRanks) { expect_agreement(on_ranks(6), "cpu 30 4"); }

TEST(EveryOp, AgreesOnGpus) {
  SKIP_WITHOUT_CUDA();
  expect_agreement(on_ranks(4) + on_gpus(4), "cuda 40 1");
}

TEST(SomeOps, AgreeInBf16) {
  expect_agreement("", "cpu-bf16 1 10");
  expect_agreement(on_ranks(4), "cpu-bf16 20 6");
  SKIP_WITHOUT_CUDA();
  expect_agreement(on_ranks(2) + on_gpus(2), "cuda-bf16 40 2");
}

// Large enough for several bands, and on GPUs for padded classes.
TEST(Classifier, AgreesWithItsPlainFormInBands) {
  expect_agreement("", "cpu 1 2 'wide classifier'");
  expect_agreement(on_ranks(2), "cpu 1 4 'wide classifier'");
  SKIP_WITHOUT_CUDA();
  expect_agreement(on_gpus(1), "cuda 1 2 'wide classifier'");
}

// What `op` makes of [[3, 1, 4], [1, 5, 9]], with the dimensions r and c.
std::vector<float> result_of(const std::function<Tensor(Tensor)>& op) {
  Session session({.device = "cpu", .threads = 1});
  const Routine routine = session.define([&](const Scope& scope) {
    return Outputs{{"y", op(input(scope, "x", {{"r", 2}, {"c", 3}}))}};
  });
  return session.run(routine, {{"x", std::vector<float>{3, 1, 4, 1, 5, 9}}}).at("y");
}

TEST(Ops, MeanWhatTheySay) {
  using T = Tensor;
  EXPECT_THAT(result_of([](T x) { return shift(x, "c", 1); }), ElementsAre(0, 3, 1, 0, 1, 5));
  EXPECT_THAT(result_of([](T x) { return pad(x, "r", 1, 0); }),
              ElementsAre(0, 0, 0, 3, 1, 4, 1, 5, 9));
  EXPECT_THAT(result_of([](T x) { return slice(x, "c", 1, 2); }), ElementsAre(1, 4, 5, 9));
  EXPECT_THAT(result_of([](T x) {
                return concat({slice(x, "c", 2, 1), x}, "c");
              }),
              ElementsAre(4, 3, 1, 4, 9, 1, 5, 9));
  EXPECT_THAT(result_of([](T x) { return merge(x, "c", "r", "m"); }),
              ElementsAre(3, 1, 1, 5, 4, 9));
  EXPECT_THAT(result_of([](T x) {
                return sum(split(merge(x, "r", "c", "m"), "m", {"p", 3}, {"q", 2}), {"q"});
              }),
              ElementsAre(4, 5, 14));
  EXPECT_THAT(result_of([](T x) { return greater_equal(x, 3); }), ElementsAre(1, 0, 1, 0, 1, 1));
  EXPECT_THAT(result_of([](T x) { return cumsum(x, "c"); }), ElementsAre(3, 4, 8, 1, 6, 15));
  EXPECT_THAT(result_of([](T x) { return argmax(minimum(x, 3), "c"); }), ElementsAre(0, 1));
  EXPECT_THAT(result_of([](T x) {
                return top_k(x, "c", {"k", 2}).indices;
              }),
              ElementsAre(2, 0, 2, 1));
  EXPECT_THAT(result_of([](T x) {
                return one_hot(min(x, {"r"}), {"h", 2});
              }),
              ElementsAre(0, 1, 0, 1, 0, 0));
  EXPECT_THAT(result_of([](T x) { return mean(x, {"r"}); }), ElementsAre(2, 3, 6.5));
  EXPECT_THAT(result_of([](T x) { return dot(x, rename(x, "r", "s"), {"c"}); }),
              ElementsAre(26, 44, 44, 107));
}

TEST(Ops, FollowTheirFormulas) {
  const auto expect = [](const std::function<Tensor(Tensor)>& op,
                         const std::function<double(double)>& formula) {
    std::vector<float> expected;
    for (const double x : {-1, -3, 0, -3, 1, 5}) expected.push_back(static_cast<float>(formula(x)));
    EXPECT_THAT(result_of([&](Tensor x) { return op(x - 4); }),
                Pointwise(FloatNear(1e-6), expected));
  };
  expect(elu, [](double x) { return x > 0 ? x : std::expm1(x); });
  expect(softplus, [](double x) { return std::log1p(std::exp(x)); });
  expect(silu, [](double x) { return x / (1 + std::exp(-x)); });
  expect(gelu, [](double x) { return x * std::erfc(-x / std::sqrt(2.0)) / 2; });
  expect([](Tensor x) { return leaky_relu(x); }, [](double x) { return x > 0 ? x : x / 100; });
  expect([](Tensor x) { return rms_norm(x, x * 0 + 2, 0); },
         [](double x) { return 2 * x / std::sqrt(45.0 / 6); });
}

TEST(Ops, ShapeErrorsPointAtTheCallersLine) {
  const std::string here = "ops_test.cpp:" + std::to_string(__LINE__ + 1);
  const auto wrong_name = [](Tensor x) { return sum(x, {"col"}); };
  EXPECT_THAT(error_of([&] { result_of(wrong_name); }),
              AllOf(HasSubstr(here + ": sum: [r:2, c:3]"), HasSubstr("mean 'c'")));
  EXPECT_THAT(
      error_of([] { result_of([](Tensor x) { return x + slice(x, "c", 0, 2); }); }),
      AllOf(HasSubstr("ops_test.cpp:"), HasSubstr("add: [r:2, c:3] and [r:2, c:2] disagree")));
  EXPECT_THAT(error_of([] { result_of([](Tensor x) { return rename(x, "r", "c"); }); }),
              HasSubstr("'c' twice"));
}

}  // namespace
}  // namespace weft::test
