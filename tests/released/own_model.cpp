// A small residual network with batch norm, as a program with all of weft's commands:
//
//   own_model train --data mnist --mesh all:2 --layout batch:all
//
// Nothing here knows of meshes. Split `batch` for data parallelism, `filters1` or `filters2` for
// channel parallelism, or `rows` and `cols` for spatial parallelism.
#include <weft/weft.h>

using namespace weft;

namespace {

Tensor conv_and_norm(const Scope& scope, Tensor x, const Dim& filters, int64_t stride = 1) {
  x = conv2d(scope / "conv", x,
             {.filters = filters, .stride = stride, .padding = 1, .bias = false});
  return batch_norm(scope / "norm", x, filters);
}

Prediction predict(const Scope& scope, Tensor image, const Sizes& sizes) {
  // A convolution maps one named dimension to another, so the two names take turns.
  const Dim filters1{"filters1", sizes.count("width")};
  const Dim filters2{"filters2", sizes.count("width")};

  Tensor x = relu(conv_and_norm(scope / "stem", image, filters1, 2));
  for (int64_t layer = 0; layer < sizes.count("layers"); ++layer) {
    const Scope block = scope / "blocks" / layer;
    const Tensor inner = relu(conv_and_norm(block / "first", x, filters2));
    x = relu(x + conv_and_norm(block / "second", inner, filters1));
  }
  x = average_pool(x);
  return {linear(scope / "head", x,
                 {.in = x.shape().without({"batch"}), .out = {sizes.dim("classes")}})};
}

}  // namespace

int main(int argc, char** argv) {
  const Model resnet{.name = "resnet",
                     .summary = "a small residual network",
                     .sizes = {{"width", 16}, {"layers", 2}},
                     .options = {{"lr", "0.02"}, {"epochs", "2"}},
                     .predict = predict};
  return run_command(argc, argv, {resnet});
}
