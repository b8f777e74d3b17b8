// The library as a program with its own loop uses it. The answers are worked out by hand.
#include <gmock/gmock.h>

#include <cmath>
#include <iterator>
#include <sstream>

#include "launch/task.h"
#include "layouts/messages.h"
#include "runtime/files/safetensors.h"
#include "runtime/graph/graph.h"
#include "tests/support/ranks.h"

namespace weft::test {
namespace {

using testing::ElementsAre;
using testing::FloatNear;
using testing::HasSubstr;
using testing::Pointwise;
using Floats = std::vector<float>;
using Kind = Optimizer::Kind;

const SessionOptions kOnCpu{.device = "cpu", .threads = 1};

auto is_near(const Floats& values) { return Pointwise(FloatNear(2e-6), values); }
Tensor scalar(const Scope& scope, const char* name, float value = 0) {
  return parameter(scope, name, {}, {Init::constant(value)});
}
// With a constant gradient, AdamW moves by its rate at each step.
Session::Build descend(const char* name, const Optimizer& optimizer) {
  return [=](const Scope& scope) {
    minimize(scalar(scope, name), constant(scope, {}, 1), optimizer);
    return Outputs{};
  };
}
Floats evaluate(const std::function<Tensor(const Scope&)>& build, const Inputs& inputs = {}) {
  Session session(kOnCpu);
  return session
      .run(session.define([&](const Scope& scope) {
        return Outputs{{"y", build(scope)}};
      }),
           inputs)
      .at("y");
}

TEST(Optimizers, EachCountsItsOwnSteps) {
  Session session(kOnCpu);
  const Routine first = session.define_training(descend("a", {.kind = Kind::adamw}));
  const Routine second = session.define_training(descend("b", {.kind = Kind::adamw}));
  const Routine first_again = session.define(descend("a", {.kind = Kind::adamw}));
  for (const Routine routine : {first, second, first_again, second, first, second})
    session.run(routine);
  EXPECT_THAT(session.read("a"), is_near({-3}));
  EXPECT_THAT(session.read("b"), is_near({-3}));
}

TEST(Optimizers, StepOutsideTrainingRoutines) {
  Session session(kOnCpu);
  const Routine routine = session.define(descend("w", {.kind = Kind::adafactor}));
  session.run(routine);
  EXPECT_THAT(session.read("w"), is_near({-1e-3F}));  // Its least step, for a weight of zero.
}

TEST(Optimizers, AdamwIsExactForAnyBetasAndCount) {
  for (const double beta : {0.0, 0.5, 0.9, 0.999}) {
    for (const float count : {0.0F, 1.0F, 2.0F, 200.0F, 300.0F, 1e5F}) {
      Session session(kOnCpu);
      const Routine routine = session.define(
          descend("w", {.kind = Kind::adamw, .beta1 = beta, .beta2 = beta, .epsilon = 0.5}));
      session.write("optimizer.w.weft_steps", Floats{count});
      session.run(routine);
      const double moment = (1 - beta) / (1 - std::pow(beta, count + 1));
      EXPECT_NEAR(session.read("w")[0] / (-moment / (std::sqrt(moment) + 0.5)), 1, 2e-6)
          << beta << " " << count;
    }
  }
}

TEST(Optimizers, ChooseParametersAndRatesByScope) {
  Session session(kOnCpu);
  const Routine routine = session.define_training([](const Scope& scope) {
    freeze(scope / "a" / "still");
    const Tensor loss = scalar(scope / "a", "w") + scalar(scope / "a" / "fast", "w") +
                        scalar(scope / "a" / "still", "w") + scalar(scope / "ab", "w");
    const Tensor rate = constant(scope, {}, 1);
    minimize(loss, rate, {.scopes = {"a"}, .rate_factors = {{"a", 2}, {"a.fast", 5}}});
    minimize(-loss, rate, {.kind = Kind::adamw, .scopes = {"ab"}});
    return Outputs{};
  });
  session.run(routine);
  for (const auto& [name, value] :
       {std::pair("a.w", -2.0F), {"a.fast.w", -5}, {"a.still.w", 0}, {"ab.w", 1}})
    EXPECT_THAT(session.read(name), is_near({value})) << name;
  EXPECT_THAT(error_of([] { Session(kOnCpu).define(descend("w", {.scopes = {"v"}})); }),
              HasSubstr("'v', named to be trained, holds no parameter"));
}

TEST(Optimizers, OnesOwnGetsTheClippedGradientAndTheCount) {
  Session session(kOnCpu);
  const auto update = [](const ParameterUpdate& u) {
    const Tensor own = state(u.scope, "step", {});  // It must leave weft's count alone.
    assign(own, own + 10);
    return u.weight - u.rate * u.gradient * u.step;
  };
  const Routine routine = session.define(descend("w", {.clip_norm = 0.5, .update = update}));
  for (int i = 0; i < 3; ++i) session.run(routine);
  EXPECT_NEAR(session.read("w")[0], -0.5 * (1 + 2 + 3), 1e-5);
}

// Muon's step for a matrix of rank 1 is that matrix over its norm, times a polynomial five times
// over.
TEST(Optimizers, MuonTakesAMatrixOfManyNames) {
  double singular = 1;
  for (int i = 0; i < 5; ++i)
    singular *= 3.4445 - 4.775 * std::pow(singular, 2) + 2.0315 * std::pow(singular, 4);
  const Shape shape = {{"a", 2}, {"b", 2}, {"c", 2}, {"d", 2}, {"e", 3}, {"f", 3}, {"g", 2}};
  for (const int64_t rows : {1, 2, 8, 16, 144}) {
    Session session(kOnCpu);
    const Routine routine = session.define([&](const Scope& scope) {
      const Tensor w = parameter(scope / 0, "w", shape, {.file_shape = {rows, 288 / rows}});
      minimize(sum(w, shape.names()), constant(scope, {}, 1), {.kind = Kind::muon});
      return Outputs{};
    });
    session.run(routine);
    const double expected =
        -singular / std::sqrt(288) * std::sqrt(std::max(1.0, rows * rows / 288.0));
    EXPECT_THAT(session.read("0.w"), testing::Each(FloatNear(expected, 2e-5))) << rows;
  }
}

TEST(Freezing, ABatchNormKeepsAndUsesItsRunningStatistics) {
  Session session(kOnCpu);
  const Routine routine = session.define_training([](const Scope& scope) {
    freeze(scope / "norm");
    const Tensor x = input(scope, "x", {{"batch", 2}, {"channels", 1}});
    return Outputs{{"y", batch_norm(scope / "norm", x, x.dim("channels"))}};
  });
  session.write("norm.running_var", Floats{4 - 1e-5F});
  EXPECT_THAT(session.run(routine, {{"x", Floats{2, 6}}}).at("y"), is_near({1, 3}));
  EXPECT_THAT(session.read("norm.running_mean"), ElementsAre(0));
}

TEST(Gradients, OfAnyTensorAndOfThemselves) {
  const Floats xs = {1, 2, 3};
  const auto nth = [&](int order) {
    return evaluate(
        [&](const Scope& scope) {
          const Tensor x = input(scope, "x", {{"i", 3}});
          Tensor y = x * x * x;
          for (int i = 0; i < order; ++i) y = gradients(sum(y, {"i"}), {x})[0];
          return y;
        },
        {{"x", xs}});
  };
  EXPECT_THAT(nth(1), is_near({3, 12, 27}));
  EXPECT_THAT(nth(2), is_near({6, 12, 18}));
  EXPECT_THAT(nth(4), is_near({0, 0, 0}));
}

TEST(Gradients, APenaltyOnThemTrainsOrIsRefused) {
  const auto penalize = [](bool normalizes) {
    Session session(kOnCpu);
    session.run(session.define_training([&](const Scope& scope) {
      const Tensor x = state(scope, "x", {{"batch", 1}, {"i", 2}}, Init::constant(1));
      Tensor y = x * scalar(scope, "w", 3);
      if (normalizes) y = layer_norm(scope / "norm", y, x.dim("i"));
      const Tensor slope = gradients(sum(y, {"batch", "i"}), {x})[0];
      minimize(sum(square(slope), {"batch", "i"}), constant(scope, {}, 1), {});
      return Outputs{};
    }));
    return session.read("w");
  };
  EXPECT_THAT(penalize(false), is_near({3 - 12}));  // The penalty is 2 w^2.
  EXPECT_THAT(error_of([&] { penalize(true); }),
              HasSubstr("layer_norm_gradient in the scope 'norm'"));
}

TEST(Gradients, ACustomOneReplacesTheFunctionsOwn) {
  const auto slope = [](const GradientFunction& gradient) {
    return evaluate(
        [&](const Scope& scope) {
          const Tensor x = input(scope, "x", {{"i", 2}});
          return gradients(sum(square(custom_gradient({x}, floor(x) + x, gradient)), {"i"}),
                           {x})[0];
        },
        {{"x", Floats{1.5, 2.5}}});
  };
  EXPECT_THAT(slope([](const auto& in, Tensor, Tensor g) { return std::vector{g * in[0]}; }),
              is_near({5 * 1.5, 9 * 2.5}));
  EXPECT_THAT(error_of([&] {
                slope([](const auto&, Tensor, Tensor g) { return std::vector{sum(g, {"i"})}; });
              }),
              testing::ContainsRegex("session_test.cpp:[0-9]+: custom_gradient"));
}

TEST(Labels, NegativeOnesAreIgnoredAndTooLargeOnesAreNan) {
  const std::vector<int32_t> labels = {2, -100, -1, 7, 3};
  const Dim batch{"batch", 5}, width{"width", 2}, classes{"classes", 3};
  for (const bool fused : {false, true}) {
    Session session(kOnCpu);
    const Routine routine = session.define([&](const Scope& scope) {
      const Tensor x = state(scope, "x", fused ? Shape{batch, width} : Shape{batch, classes});
      const Tensor logits =
          fused ? dot(x, parameter(scope, "w", {width, classes}, {Init::normal(1)}), {width}) : x;
      const Tensor losses =
          softmax_cross_entropy(logits, input(scope, "labels", {batch}, DType::i32), classes);
      const Tensor slopes = gradients(sum(losses, {batch}), {x})[0];
      return Outputs{{"losses", losses}, {"slopes", sum(abs(slopes), {x.shape()[1]})}};
    });
    const auto results = session.run(routine, {{"labels", labels}});
    using testing::IsNan;
    EXPECT_THAT(results.at("losses"),
                ElementsAre(FloatNear(std::log(3.0F), 1e-6), 0, 0, IsNan(), IsNan()));
    EXPECT_THAT(results.at("slopes"), ElementsAre(testing::Gt(0), 0, 0, IsNan(), IsNan()));
  }
}

TEST(Scopes, ALayersOpsAreInItsOwnAndAnInputDecidesNone) {
  evaluate(
      [](const Scope& scope) {
        const Dim a{"a", 2}, b{"b", 3};
        const Graph& graph = scope.graph();
        Tensor x = linear(scope / "shared", input(scope, "x", {a}), {.in = {a}, .out = {b}});
        const auto expect_all_in = [&](const char* path, const std::function<Tensor()>& layer) {
          const size_t first = graph.nodes().size();
          x = layer();
          for (size_t n = first; n < graph.nodes().size(); ++n) {
            const GraphNode& node = graph.nodes()[n];
            EXPECT_EQ(node.scope->path, node.op->role == Op::Role::input ? "" : path)
                << node.op->name;
          }
        };
        expect_all_in("norm", [&] { return rms_norm(scope / "norm", x, b); });
        expect_all_in("norm", [&] { return rename(x * input(scope, "x3", {b}), b, "c"); });
        x = slice(rename(x, "c", a), a, 0, 2);
        expect_all_in("shared",
                      [&] { return linear(scope / "shared", x, {.in = {a}, .out = {b}}); });
        return x;
      },
      {{"x", Floats(2)}, {"x3", Floats(3)}});
}

TEST(Sessions, AnInputMayBeCalledStep) {
  const auto build = [](DType type) {
    return [=](const Scope& scope) {
      return input(scope, "step", {}, type) + 0 * random_uniform(scope, {});
    };
  };
  EXPECT_THAT(evaluate(build(DType::f32), {{"step", 42.0F}}), ElementsAre(42));
  EXPECT_THAT(evaluate(build(DType::i32), {{"step", std::vector<int32_t>{42}}}), ElementsAre(42));
}

TEST(Sessions, LogTensorsAndCheckNumerics) {
  Session session({.device = "cpu", .check_numerics = true});
  const Routine routine = session.define([](const Scope& scope) {
    const Tensor x = input(scope, "x", {{"i", 2}});
    log_tensor(scope / "a", "x", x);
    return Outputs{{"y", sum(1 / x, {"i"})}};
  });
  EXPECT_EQ(session.run(routine, {{"x", Floats{1, -7}}}),
            (std::map<std::string, Floats>{
                {"a.x.max", {7}}, {"a.x.mean", {-3}}, {"a.x.rms", {5}}, {"y", {1 - 1.0F / 7}}}));
  EXPECT_THAT(error_of([&] {
                session.run(routine, {{"x", Floats{1, 0}}});
              }),
              testing::ContainsRegex("an infinity, from div, at .*session_test.cpp"));
}

class Stored : public testing::Test {
 protected:
  static Session::Build noisy(int64_t outputs = 3) {
    return [=](const Scope& scope) {
      const Dim in{"in", 2}, hidden{"hidden", 5}, out{"out", outputs};
      const Tensor x =
          linear(scope / "body", random_normal(scope, {in}), {.in = {in}, .out = {hidden}});
      const Tensor loss =
          sum(square(linear(scope / "head", x, {.in = {hidden}, .out = {out}})), {out});
      minimize(loss, constant(scope, {}, 0.1F), {.kind = Kind::adamw});
      return Outputs{{"loss", loss}};
    };
  }
  std::vector<double> losses(int ranks, const std::string& layout, const char* folder, int steps) {
    const Outcome outcome = run(fmt::format("{}{} {} {} {}", on_ranks(ranks),
                                            quote(build_path("tests/bin/session_program")), layout,
                                            quote(scratch / folder), steps));
    EXPECT_EQ(outcome.status, 0);
    EXPECT_EQ(outcome.err, "");
    std::istringstream lines(outcome.out);
    return {std::istream_iterator<double>(lines), {}};
  }

  ScratchFolder scratch;
};

TEST_F(Stored, TensorsAreAllThatASessionHas) {
  Session first(kOnCpu), second(kOnCpu);
  const Routine routine = first.define_training(noisy());
  second.define_training(noisy());
  for (int i = 0; i < 3; ++i) first.run(routine);
  for (const std::string& name : first.stored()) second.write(name, first.read(name));
  for (int i = 0; i < 2; ++i) EXPECT_EQ(second.run(routine), first.run(routine));
}

TEST_F(Stored, TheLastSaveIsTheOneRestored) {
  Session session(kOnCpu);
  session.define_training(descend("w", {}));
  EXPECT_FALSE(session.restore(scratch / "saved"));
  for (const float value : {1.0F, 2.0F}) {
    session.write("w", Floats{value});
    session.save(scratch / "saved");
  }
  session.write("w", Floats{3});
  EXPECT_TRUE(session.restore(scratch / "saved"));
  EXPECT_THAT(session.read("w"), ElementsAre(2));
  EXPECT_EQ(session.steps(), 0);
}

TEST_F(Stored, WeightsHavePyTorchsShapesAndAHeadMayBeNew) {
  const std::string file = scratch / "model.safetensors";
  Session first(kOnCpu), second({.device = "cpu", .seed = 1});
  first.define(noisy());
  second.define(noisy(4));
  first.save_weights(file);
  const TensorFiles written(file);
  EXPECT_EQ(written.names().size(), 4);
  EXPECT_THAT(written.find("body.weight")->shape, ElementsAre(5, 2));
  EXPECT_THAT(error_of([&] { second.load_weights(file); }), HasSubstr("'head.weight'"));
  EXPECT_THAT(second.load_weights(file, {"head"}), ElementsAre(HasSubstr("'head' starts anew")));
  EXPECT_EQ(second.read("body.weight"), first.read("body.weight"));
}

TEST_F(Stored, ASessionGoesOnOnAnotherMeshFromEachRanksOwnInput) {
  const std::vector<double> whole = losses(1, "none", "whole", 9);
  ASSERT_EQ(whole.size(), 9);
  std::vector<double> pieces = losses(4, "batch:all,optimizer/out:all", "pieces", 3);
  for (const double loss : losses(3, "in:all", "pieces", 6)) pieces.push_back(loss);
  for (const double loss : losses(2, "out:all", "pieces", 9)) pieces.push_back(loss);
  EXPECT_THAT(pieces, Pointwise(testing::DoubleNear(2e-5), whole));
  EXPECT_TRUE(exists(scratch / "pieces/model.safetensors"));
}

}  // namespace
}  // namespace weft::test
