// ResNet (He and others, 2015), with basic or bottleneck blocks.
#include <cmath>

#include "models/builtin.h"
#include "models/convolution.h"
#include "models/layers.h"
#include "models/pixels.h"
#include "models/transformer.h"

namespace weft {
namespace {

// Every convolution maps `channels` to `filters`, so that one rule splits them all.
Tensor convolve_and_norm(const Scope& scope, Tensor x, int64_t width, int64_t window,
                         int64_t stride) {
  const Dim filters{"filters", width};
  if (x.shape().has(filters.name)) x = rename(x, filters, "channels");
  const Init init = Init::normal(std::sqrt(2.0F / static_cast<float>(width * window * window)));
  x = conv_nd(scope / "convolution", x,
              {.filters = filters,
               .window = {window},
               .sliding = {{stride}, {window / 2}},
               .bias = false,
               .init = init});
  return batch_norm(scope / "normalization", x, filters);
}

Tensor residual_block(const Scope& scope, Tensor x, int64_t width, int64_t stride,
                      const Sizes& sizes) {
  const Scope layer = scope / "layer";
  Tensor shortcut = x;
  if (stride > 1 || x.dim("filters").size != width)
    shortcut = convolve_and_norm(scope / "shortcut", x, width, 1, stride);
  if (sizes.count("bottleneck", 0) == 0) {
    x = relu(convolve_and_norm(layer / 0, x, width, 3, stride));
    return relu(convolve_and_norm(layer / 1, x, width, 3, 1) + shortcut);
  }
  const bool early = sizes.count("early_stride", 0) > 0;
  x = relu(convolve_and_norm(layer / 0, x, width / 4, 1, early ? stride : 1));
  x = relu(convolve_and_norm(layer / 1, x, width / 4, 3, early ? 1 : stride));
  return relu(convolve_and_norm(layer / 2, x, width, 1, 1) + shortcut);
}

Prediction predict_resnet(const Scope& root, Tensor image, const Sizes& sizes) {
  Tensor x = convolve_and_norm(root / "resnet" / "embedder" / "embedder",
                               normalized(root, image, sizes), sizes.count("stem"), 7, 2);
  x = max_pool(relu(x), {.size = 3, .stride = 2, .padding = 1});
  for (int stage = 0; stage < 4; ++stage) {
    const int64_t blocks = sizes.count(fmt::format("blocks{}", stage + 1), 0);
    if (blocks > BlockSizes::kMostLayers)
      refuse("a stage has {} blocks, and the limit is {}", blocks, BlockSizes::kMostLayers);
    // The stage's number is part of a name, so that a block is a layer and a stage is not.
    const Scope layers = root / "resnet" / "encoder" / fmt::format("stages.{}", stage) / "layers";
    const bool halves = stage > 0 || sizes.count("first_halves", 0) > 0;
    for (int64_t block = 0; block < blocks; ++block) {
      x = residual_block(layers / block, x, sizes.count(fmt::format("filters{}", stage + 1)),
                         block == 0 && halves ? 2 : 1, sizes);
    }
  }
  const Scope head = root / "classifier.1";
  return {linear(head, mean(enter(head, x), {"rows", "cols"}),
                 {.in = {x.dim("filters")}, .out = {sizes.dim("classes")}})};
}

// The lists of config.json are as runtime/job/vision_config.h gives them.
HuggingFaceForm resnet_form() {
  const std::vector<Names> flag = {{"false"}, {"true"}};
  HuggingFaceForm form{.model_type = "resnet",
                       .architecture = "ResNetForImageClassification",
                       .prefix = "resnet.",
                       .fields = {{"channels", {"num_channels"}},
                                  {"stem", {"embedding_size"}},
                                  {"bottleneck", {"layer_type"}},
                                  {"first_halves", {"downsample_in_first_stage"}},
                                  {"early_stride", {"downsample_in_bottleneck"}}},
                       .fixed = {{"hidden_act", R"("relu")"}},
                       .words = {{"bottleneck", {{R"("basic")"}, {R"("bottleneck")"}}},
                                 {"first_halves", flag},
                                 {"early_stride", flag}}};
  form.classifier = form.architecture;
  for (int stage = 0; stage < 4; ++stage) {
    form.fields[fmt::format("blocks{}", stage + 1)] = {fmt::format("depths[{}]", stage)};
    form.fields[fmt::format("filters{}", stage + 1)] = {fmt::format("hidden_sizes[{}]", stage)};
  }
  return form;
}

}  // namespace

std::vector<Model> resnet_models() {
  const Model resnet50 =
      for_pictures({.name = "resnet50",
                    .summary = "ResNet-50, 26M parameters",
                    .sizes = {{"stem", 64},
                              {"blocks1", 3},
                              {"blocks2", 4},
                              {"blocks3", 6},
                              {"blocks4", 3},
                              {"filters1", 256},
                              {"filters2", 512},
                              {"filters3", 1024},
                              {"filters4", 2048},
                              {"bottleneck", 1},
                              {"first_halves", 0},
                              {"early_stride", 0}},
                    .options = {{"batch", "32"}, {"lr", "0.01"}, {"weight-decay", "0.0001"}},
                    .predict = predict_resnet,
                    .hugging_face = resnet_form(),
                    .head = {"classifier"}});
  return {resized(resnet50, "resnet", "ResNet with transformers' default sizes, or those of --init",
                  {}),
          resized(resnet50, "resnet18", "ResNet-18, 12M parameters",
                  {{"blocks1", 2},
                   {"blocks2", 2},
                   {"blocks3", 2},
                   {"blocks4", 2},
                   {"filters1", 64},
                   {"filters2", 128},
                   {"filters3", 256},
                   {"filters4", 512},
                   {"bottleneck", 0}}),
          resnet50};
}

}  // namespace weft
