// The Vision Transformer (Dosovitskiy and others, 2020).
#include "models/builtin.h"
#include "models/convolution.h"
#include "models/layers.h"
#include "models/pixels.h"
#include "models/transformer.h"

namespace weft {
namespace {

struct Vit : BlockSizes {
  explicit Vit(const Sizes& sizes)
      : BlockSizes(sizes),
        patch(sizes.count("patch")),
        attention_bias(sizes.count("attention_bias", 0) > 0) {}

  Tensor dense(const Scope& scope, Tensor x, const Shape& in, const Shape& out,
               bool bias = true) const {
    return linear(scope, x, {.in = in, .out = out, .init = init, .bias = bias});
  }

  // A learned token, from which the class is later read, and then one for each patch.
  Tensor embed_patches(const Scope& scope, Tensor image) const {
    Tensor x = conv_nd(scope / "patch_embeddings" / "projection", image,
                       {.filters = embed, .window = {patch}, .sliding = {{patch}}, .init = init});
    x = pad(merge(x, "rows", "cols", "position"), "position", 1, 0);
    const Dim position = x.dim("position");
    const Tensor first =
        parameter(scope, "cls_token", {embed}, {.init = init, .file_shape = {1, 1, embed.size}});
    const Tensor places = parameter(scope, "position_embeddings", {position, embed},
                                    {.init = init, .file_shape = {1, position.size, embed.size}});
    return weft::dropout(scope, where(equal(range(scope, position), 0), first, x) + places,
                         dropout);
  }

  Tensor block(const Scope& scope, Tensor x) const {
    const Scope self = scope / "attention" / "attention", output = scope / "attention" / "output";
    Tensor y = layer_norm(scope / "layernorm_before", x, embed, epsilon);
    const Tensor q = dense(self / "query", y, {embed}, {heads, head_dim}, attention_bias);
    const Tensor k = dense(self / "key", y, {embed}, {heads, head_dim}, attention_bias);
    const Tensor v = dense(self / "value", y, {embed}, {heads, head_dim}, attention_bias);
    y = self_attention(self, q, k, v, {.dropout = dropout}, x.dim("position").size);
    x = x + weft::dropout(output, dense(output / "dense", y, {heads, head_dim}, {embed}), dropout);
    y = layer_norm(scope / "layernorm_after", x, embed, epsilon);
    y = activate(dense(scope / "intermediate" / "dense", y, {embed}, {ff}));
    return x + weft::dropout(scope / "output", dense(scope / "output" / "dense", y, {ff}, {embed}),
                             dropout);
  }

  int64_t patch;
  bool attention_bias;
  Init init = Init::normal(0.02F);
};

Prediction predict_vit(const Scope& root, Tensor image, const Sizes& sizes) {
  const Vit vit(sizes);
  if (std::min(image.dim("rows").size, image.dim("cols").size) < vit.patch)
    refuse("the images are smaller than a patch of {}. Give --set patch=N", vit.patch);
  Tensor x = vit.embed_patches(root / "vit" / "embeddings", normalized(root, image, sizes));
  for (int64_t layer = 0; layer < vit.layers; ++layer)
    x = vit.block(root / "vit" / "encoder" / "layer" / layer, x);
  const Scope last = root / "vit" / "layernorm";
  x = layer_norm(last, sum(slice(enter(last, x), "position", 0, 1), {"position"}), vit.embed,
                 vit.epsilon);
  return {vit.dense(root / "classifier", x, {vit.embed}, {sizes.dim("classes")})};
}

}  // namespace

std::vector<Model> vit_models() {
  HuggingFaceForm form{
      .model_type = "vit",
      .architecture = "ViTForImageClassification",
      .prefix = "vit.",
      .fields = {{"layers", {"num_hidden_layers"}},
                 {"embed", {"hidden_size"}},
                 {"heads", {"num_attention_heads"}},
                 {"ff", {"intermediate_size"}},
                 {"patch", {"patch_size"}},
                 {"rows", {"image_size[0]"}},
                 {"cols", {"image_size[1]"}},
                 {"channels", {"num_channels"}},
                 {"dropout", {"hidden_dropout_prob", "attention_probs_dropout_prob"}},
                 {"epsilon", {"layer_norm_eps"}},
                 {"activation", {"hidden_act"}},
                 {"attention_bias", {"qkv_bias"}}},
      .words = transformer_words()};
  form.words["attention_bias"] = form.words["tied"];
  form.classifier = form.architecture;
  const Model base = for_pictures({.name = "vit-base",
                                   .summary = "ViT-B/16, 87M parameters",
                                   .sizes = {{"layers", 12},
                                             {"embed", 768},
                                             {"heads", 12},
                                             {"ff", 0},
                                             {"patch", 16},
                                             {"dropout", 0},
                                             {"epsilon", 1e-12},
                                             {"activation", 1},
                                             {"attention_bias", 1}},
                                   .options = {{"batch", "32"},
                                               {"optimizer", "adamw"},
                                               {"lr", "0.0001"},
                                               {"weight-decay", "0.01"},
                                               {"clip-norm", "1"}},
                                   .predict = predict_vit,
                                   .hugging_face = form});
  return {resized(base, "vit", "ViT with transformers' default sizes, or those of --init",
                  {{"ff", 3072}}),
          base};
}

}  // namespace weft
