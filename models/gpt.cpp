// GPT-2 (Radford and others, 2019), optionally with a mixture of experts in each block.
#include <cmath>

#include "models/builtin.h"
#include "models/experts.h"
#include "models/layers.h"
#include "models/transformer.h"

namespace weft {
namespace {

constexpr float kDeviation = 0.02F;

struct Gpt : Transformer {
  using Transformer::Transformer;

  // Layers that write to the residual stream start smaller, the deeper the model is.
  Tensor dense(const Scope& scope, Tensor x, const Shape& in, const Shape& out,
               const Shape& each = {}) const {
    const float scale = out.has(embed.name) ? 1 / std::sqrt(2.0F * layers) : 1;
    return linear(scope, x,
                  {.in = in,
                   .out = out,
                   .each = each,
                   .init = Init::normal(kDeviation * scale),
                   .in_first = true});
  }

  Tensor attend(const Scope& scope, Tensor x) const {
    const auto qkv =
        unstack(dense(scope / "c_attn", x, {embed}, {{"qkv", 3}, heads, head_dim}), "qkv");
    x = self_attention(scope, qkv[0], qkv[1], qkv[2], {.causal = true, .dropout = dropout},
                       context);
    return dense(scope / "c_proj", x, {heads, head_dim}, {embed});
  }

  Tensor feed_forward(const Scope& scope, Tensor x, const Shape& each = {}) const {
    return dense(scope / "c_proj", activate(dense(scope / "c_fc", x, {embed}, {ff}, each)), {ff},
                 {embed}, each);
  }
};

Prediction predict_gpt(const Scope& root, Tensor tokens, const Sizes& sizes) {
  const Gpt gpt(sizes);
  const Dim experts{"experts", sizes.count("experts", 0)};
  const Scope scope = root / "transformer";
  const Init init = Init::normal(kDeviation);

  const Tensor words = embedding_table(scope / "wte", gpt.vocab, gpt.embed, init);
  Tensor x = gather(words, tokens, gpt.vocab);
  x = x + position_embedding(scope / "wpe", tokens.dim("position"), gpt.positions, gpt.embed, init);
  x = dropout(scope / "drop", x, gpt.dropout);

  Tensor penalty;
  for (int64_t layer = 0; layer < gpt.layers; ++layer) {
    const Scope block = scope / "h" / layer;
    Tensor y = gpt.attend(block / "attn", layer_norm(block / "ln_1", x, gpt.embed, gpt.epsilon));
    x = x + dropout(block / "attn_drop", y, gpt.dropout);
    y = layer_norm(block / "ln_2", x, gpt.embed, gpt.epsilon);
    if (experts.size == 0) {
      y = gpt.feed_forward(block / "mlp", y);
    } else {
      const Routed routed = switch_layer(
          block / "mlp", y, experts, sizes.real("capacity"),
          [&](Tensor sent) { return gpt.feed_forward(block / "mlp", sent, {experts}); });
      y = routed.output;
      penalty = penalty ? penalty + routed.imbalance : routed.imbalance;
    }
    x = x + dropout(block / "mlp_drop", y, gpt.dropout);
  }
  x = layer_norm(scope / "ln_f", x, gpt.embed, gpt.epsilon);
  const Tensor head =
      gpt.tied ? words : embedding_table(root / "lm_head", gpt.vocab, gpt.embed, init);
  return {dot(enter(root / "lm_head", x), head, {gpt.embed}),
          penalty ? penalty * sizes.real("balance") : penalty};
}

Model gpt(const std::string& name, const std::string& summary, double layers, double embed,
          double heads) {
  return {.name = name,
          .summary = summary,
          .objective = Objective::next_token,
          .sizes = {{"layers", layers},
                    {"embed", embed},
                    {"heads", heads},
                    {"ff", 0},
                    {"context", 1024},
                    {"positions", 0},
                    {"vocab", 50257},
                    {"dropout", 0.1},
                    {"epsilon", 1e-5},
                    {"activation", 0},
                    {"tied", 1},
                    {"experts", 0},
                    {"capacity", 1.25},
                    {"balance", 0.01}},
          .options = {{"batch", "8"},
                      {"optimizer", "adamw"},
                      {"lr", "0.0003"},
                      {"weight-decay", "0.1"},
                      {"clip-norm", "1"}},
          .predict = predict_gpt,
          .hugging_face =
              HuggingFaceForm{.model_type = "gpt2",
                              .architecture = "GPT2LMHeadModel",
                              .prefix = "transformer.",
                              .fields = {{"layers", {"n_layer"}},
                                         {"embed", {"n_embd"}},
                                         {"heads", {"n_head"}},
                                         {"ff", {"n_inner"}},
                                         {"context", {"n_positions"}},
                                         {"positions", {"n_positions"}},
                                         {"vocab", {"vocab_size"}},
                                         {"dropout", {"resid_pdrop", "embd_pdrop", "attn_pdrop"}},
                                         {"epsilon", {"layer_norm_epsilon"}},
                                         {"activation", {"activation_function"}},
                                         {"tied", {"tie_word_embeddings"}}},
                              .fixed = {{"scale_attn_weights", "true"},
                                        {"scale_attn_by_inverse_layer_idx", "false"},
                                        {"add_cross_attention", "false"}},
                              .extensions = {"experts"},
                              .words = transformer_words(),
                              .ties = {{"transformer.wte.weight", "lm_head.weight"}}},
          .reads_prompt_at_once = true};
}

}  // namespace

std::vector<Model> gpt_models() {
  Model mini = gpt("gpt-mini", "a small GPT-2 over bytes", 4, 256, 8);
  mini.sizes["ff"] = 1024;
  mini.sizes["context"] = 128;
  mini.sizes["vocab"] = 256;
  mini.sizes["dropout"] = 0;
  mini.options["batch"] = "16";
  mini.options["lr"] = "0.002";
  mini.options["warmup"] = "50";
  mini.options["epochs"] = "2";
  return {gpt("gpt2", "GPT-2, 124M parameters", 12, 768, 12),
          gpt("gpt2-medium", "GPT-2, 355M", 24, 1024, 16),
          gpt("gpt2-large", "GPT-2, 774M", 36, 1280, 20),
          gpt("gpt2-xl", "GPT-2, 1558M", 48, 1600, 25), mini};
}

}  // namespace weft
