// What the layers on signals, images and volumes mean. cases.cpp checks gradients and layouts.
#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "models/convolution.h"
#include "runtime/files/json.h"
#include "runtime/ops/gradients.h"
#include "runtime/train/session.h"
#include "tests/support/support.h"

namespace weft::test {
namespace {

using testing::HasSubstr;

Tensor first_along(Tensor x, const std::string& axis) { return sum(slice(x, axis, 0, 1), {axis}); }

// As in tests/reference/make_vision.py.
Outputs spatial_layers(const Scope& scope) {
  const Tensor volume =
      parameter(scope, "x", {{"n", 1}, {"d", 3}, {"h", 5}, {"w", 4}, {"c", 4}}, {});
  const Tensor image = first_along(volume, "d"), signal = first_along(image, "h");
  return {{"signal", conv_nd(scope / "signal", signal, {{"f", 3}, {2}, {{2}, {3}}})},
          {"dilated", conv_nd(scope / "dilated", image, {{"f", 2}, {2, 3}, {{1}, {1, 2}, {3, 2}}})},
          {"depthwise", conv_nd(scope / "depthwise", image, {{"f", 4}, {3}, {{2}, {1}, {1}, 4}})},
          {"volume", conv_nd(scope / "volume", volume, {{"f", 2}, {3}, {{2, 1, 2}, {1}}})},
          {"grouped",
           conv_nd(scope / "grouped", volume, {{"f", 6}, {2, 3, 1}, {{1}, {0}, {1, 2, 1}, 2}})},
          {"enlarged", conv_transposed(scope / "enlarged", volume, {{"f", 1}, {2}, {{2}, {1}}})},
          {"spread", conv_transposed(scope / "spread", image,
                                     {.filters = {"f", 6},
                                      .window = {2},
                                      .sliding = {{3, 1}, {1}, {2}, 2},
                                      .extra = {2, 0}})},
          {"max", max_pool_nd(volume, {.rounds_up = true})},
          {"mean", average_pool_nd(volume, {{3}, {2}, {0, 1, 1}, true})},
          {"nearest", upsample(signal, {"w"}, 3)},
          {"linear", upsample(image, {"h", "w"}, 2, Interpolation::linear)},
          {"flipped", flip(image, {"h", "w"})}};
}

TEST(Spatial, LayersAreThoseOfPyTorch) {
  Session session({.device = "cpu", .threads = 1});
  const Routine routine = session.define(spatial_layers);
  session.load_weights(source_path("tests/reference/spatial/weights.safetensors"));
  const auto actual = session.run(routine, {});
  const nlohmann::json expected = read_json(source_path("tests/reference/spatial/results.json"));
  ASSERT_EQ(expected.size(), actual.size());
  for (const auto& [name, values] : actual) {
    EXPECT_THAT(values, testing::Pointwise(testing::FloatNear(3e-6),
                                           expected.at(name).get<std::vector<float>>()))
        << name;
  }
}

// The copy for 40 taps of this is made in two bands. A window of 40 x 1 over two axes needs none.
TEST(Spatial, BandsOfAVolumeJoinUp) {
  Session session({.device = "cpu", .threads = 2});
  const Routine routine = session.define([](const Scope& scope) {
    const Tensor x = random_normal(scope / "x", {{"n", 1}, {"d", 900}, {"h", 1000}, {"c", 1}});
    const Tensor w = random_normal(scope / "w", {{"u", 40}, {"v", 1}, {"c", 1}, {"f", 1}});
    const Tensor plain = convolve_nd(x, w);
    const Tensor banded =
        sum(convolve_nd(split(x, "h", {"h", 1000}, {"g", 1}), split(w, "v", {"v", 1}, {"t", 1})),
            {"g"});
    const auto results_of = [&](Tensor y) {
      std::vector<Tensor> results = gradients(sum(square(y), y.shape().names()), {x, w});
      results.push_back(y);
      return results;
    };
    const std::vector<Tensor> expected = results_of(plain), actual = results_of(banded);
    Outputs errors;
    for (size_t i = 0; i < expected.size(); ++i) {
      const Names all = expected[i].shape().names();
      errors[std::to_string(i)] =
          max(abs(actual[i] - expected[i]), all) / max(abs(expected[i]), all);
    }
    return errors;
  });
  for (const auto& [which, error] : session.run(routine, {})) EXPECT_LT(error[0], 1e-4) << which;
}

TEST(Spatial, RefusesWhatDoesNotFit) {
  const auto error_with = [](const ConvLayer& layer, bool transposed = false) {
    return error_of([&] {
      Session({.device = "cpu", .threads = 1}).define([&](const Scope& scope) {
        const Tensor x = constant(scope, {{"n", 1}, {"h", 5}, {"w", 5}, {"c", 4}}, 1);
        return Outputs{
            {"y", transposed ? conv_transposed(scope, x, layer) : conv_nd(scope, x, layer)}};
      });
    });
  };
  EXPECT_THAT(error_with({{"f", 6}, {3}, {.groups = 3}}), HasSubstr("make no 3 groups"));
  EXPECT_THAT(error_with({{"f", 6}, {3, 3, 3}}), HasSubstr("3 numbers, and there are 2 axes"));
  EXPECT_THAT(error_with({{"f", 6}, {3}, {.dilation = {3}}}), HasSubstr("a window of 7"));
  EXPECT_THAT(error_with({.filters = {"f", 6}, .extra = {1}}, true),
              HasSubstr("less than the stride"));
}

}  // namespace
}  // namespace weft::test
