// LeNet, as in Caffe's MNIST example.
#include "models/builtin.h"
#include "models/layers.h"

namespace weft {
namespace {

Prediction predict_lenet(const Scope& scope, Tensor image, const Sizes& sizes) {
  const Dim filters2 = sizes.dim("filters2");
  const Dim hidden = sizes.dim("hidden");
  Tensor x = max_pool(conv2d(scope / "conv1", image, {sizes.dim("filters1"), 5}));
  x = max_pool(conv2d(scope / "conv2", x, {filters2, 5}));
  x = relu(linear(scope / "fc1", x,
                  {.in = x.shape().without({"batch"}),
                   .out = {hidden},
                   .in_file_order = {filters2, "rows", "cols"}}));
  return {linear(scope / "fc2", x, {.in = {hidden}, .out = {sizes.dim("classes")}})};
}

}  // namespace

Model lenet() {
  return {.name = "lenet",
          .summary = "Caffe's LeNet, for small images",
          .sizes = {{"filters1", 20}, {"filters2", 50}, {"hidden", 500}},
          .options = {{"batch", "64"}, {"lr", "0.05"}, {"epochs", "3"}},
          .predict = predict_lenet};
}

}  // namespace weft
