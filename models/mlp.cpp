// A perceptron with two hidden layers.
#include "models/builtin.h"
#include "models/layers.h"

namespace weft {
namespace {

Prediction predict_mlp(const Scope& scope, Tensor image, const Sizes& sizes) {
  const Dim hidden1{"hidden1", sizes.count("hidden")};
  const Dim hidden2{"hidden2", sizes.count("hidden")};
  Tensor x = relu(linear(scope / "fc1", image,
                         {.in = image.shape().without({"batch"}),
                          .out = {hidden1},
                          .in_file_order = {"channels", "rows", "cols"}}));
  x = relu(linear(scope / "fc2", x, {.in = {hidden1}, .out = {hidden2}}));
  return {linear(scope / "fc3", x, {.in = {hidden2}, .out = {sizes.dim("classes")}})};
}

}  // namespace

Model mlp() {
  return {.name = "mlp",
          .summary = "three dense layers, for small images",
          .sizes = {{"hidden", 2048}},
          .options = {{"batch", "256"}, {"lr", "0.05"}, {"epochs", "3"}},
          .predict = predict_mlp};
}

}  // namespace weft
