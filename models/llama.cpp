// Llama (Touvron and others, 2023), and its relatives Mistral, Mixtral, Qwen2 and Qwen3.
#include "layouts/box.h"
#include "models/builtin.h"
#include "models/layers.h"
#include "models/routing.h"
#include "models/transformer.h"
#include "runtime/ops/decoder.h"

namespace weft {
namespace {

struct Llama : Transformer {
  Llama(const Sizes& sizes, LlamaFamily kind)
      : Transformer(sizes),
        family(kind),
        // Keys have the queries' name for their heads, so that one rule splits both.
        kv_heads{heads.name,
                 sizes.count("kv_heads", 0) == 0 ? heads.size : sizes.count("kv_heads")},
        turning{.theta = sizes.real("rope_theta"),
                .factor = sizes.real("rope_factor"),
                .low_turns = sizes.real("rope_low"),
                .high_turns = sizes.real("rope_high"),
                .original_context = sizes.real("rope_context")},
        attention_bias(count_if_any(sizes, "attention_bias") > 0),
        ff_bias(count_if_any(sizes, "ff_bias") > 0),
        window(count_if_any(sizes, "window")),
        full_layers(count_if_any(sizes, "full_layers")) {
    if (sizes.values().contains("experts"))
      routing = {sizes.dim("experts"), sizes.count("top_k"), sizes.real("capacity")};
    if (sizes.real("ff") == 0) ff.size = ceil_div(embed.size * 8 / 3, 64) * 64;
    if (heads.size % kv_heads.size != 0)
      refuse("heads ({}) must be a multiple of kv_heads ({})", heads.size, kv_heads.size);
  }

  // `embed` is the first dimension of every matrix, since that is the one that FSDP splits.
  Tensor dense(const Scope& scope, Tensor x, const Shape& in, const Shape& out, bool bias,
               const Shape& each = {}) const {
    return linear(scope, x,
                  {.in = in,
                   .out = out,
                   .each = each,
                   .init = init,
                   .bias = bias,
                   .out_major = out.has(embed.name)});
  }

  Tensor attend(const Scope& scope, Tensor x, int64_t layer) const {
    const bool bias = attention_bias || family == LlamaFamily::qwen2;
    const auto project = [&](const std::string& name, const Dim& of_heads) {
      Tensor y = dense(scope / (name + "_proj"), x, {embed}, {of_heads, head_dim}, bias);
      if (name == "v") return y;
      if (family == LlamaFamily::qwen3)
        y = rms_norm(scope / (name + "_norm"), y, head_dim, epsilon);
      return rotary(scope, y, turning);
    };
    const Tensor q = project("q", heads), k = project("k", kv_heads), v = project("v", kv_heads);
    const Attending how{
        .causal = true, .dropout = dropout, .window = layer < full_layers ? 0 : window};
    return dense(scope / "o_proj", self_attention(scope, q, k, v, how, context), {heads, head_dim},
                 {embed}, attention_bias);
  }

  Tensor gated(Tensor gate, Tensor up) const {
    return activation == Nonlinearity::silu ? swiglu(gate, up) : activate(gate) * up;
  }

  Tensor feed_forward(const Scope& scope, Tensor x) const {
    const Tensor gate = dense(scope / "gate_proj", x, {embed}, {ff}, ff_bias);
    const Tensor up = dense(scope / "up_proj", x, {embed}, {ff}, ff_bias);
    return dense(scope / "down_proj", gated(gate, up), {ff}, {embed}, ff_bias);
  }

  Mixed mix(const Scope& scope, Tensor x, const Routing& how) const {
    return mix_experts(scope / "gate", x, how, [&](Tensor sent) {
      const Scope each = scope / "experts";
      const Tensor gate = dense(each / "w1", sent, {embed}, {ff}, false, {how.experts});
      const Tensor up = dense(each / "w3", sent, {embed}, {ff}, false, {how.experts});
      return dense(each / "w2", gated(gate, up), {ff}, {embed}, false, {how.experts});
    });
  }

  LlamaFamily family;
  Dim kv_heads;
  Rotary turning;
  bool attention_bias, ff_bias;
  int64_t window;       // How many keys a query sees, or 0 for all.
  int64_t full_layers;  // So many layers, from the first, have no window.
  std::optional<Routing> routing;
  Init init = Init::normal(0.02F);
};

}  // namespace

Prediction predict_llama(const Scope& root, Tensor tokens, const Sizes& sizes, LlamaFamily family) {
  const Llama llama(sizes, family);
  const auto norm = [&](const Scope& scope, Tensor x) {
    return rms_norm(scope, x, llama.embed, llama.epsilon);
  };
  const Scope scope = root / "model";
  const Tensor words =
      embedding_table(scope / "embed_tokens", llama.vocab, llama.embed, llama.init);
  Tensor x = gather_in_shards(words, tokens, llama.vocab);
  Tensor load, probability;  // Of the experts, over all layers.
  for (int64_t layer = 0; layer < llama.layers; ++layer) {
    const Scope block = scope / "layers" / layer;
    x = x + llama.attend(block / "self_attn", norm(block / "input_layernorm", x), layer);
    const Tensor y = norm(block / "post_attention_layernorm", x);
    if (!llama.routing) {
      x = x + llama.feed_forward(block / "mlp", y);
      continue;
    }
    const Mixed mixed = llama.mix(block / "block_sparse_moe", y, *llama.routing);
    x = x + mixed.output;
    load = load ? load + mixed.load : mixed.load;
    probability = probability ? probability + mixed.probability : mixed.probability;
  }
  // transformers' balancing loss, for each example.
  Tensor penalty;
  if (load && sizes.real("balance") > 0) {
    const auto layers = static_cast<double>(llama.layers);
    penalty = sum(load * probability, {"route"}) *
              (sizes.real("balance") * sizes.real("experts") / (layers * layers));
  }
  x = norm(scope / "norm", x);
  if (llama.tied) return {dot(enter(root / "lm_head", x), words, {llama.embed}), penalty};
  return {llama.dense(root / "lm_head", x, {llama.embed}, {llama.vocab}, false), penalty};
}

}  // namespace weft
