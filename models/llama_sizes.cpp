// The models that llama.cpp builds: their sizes, and how those stand in config.json.
#include "models/builtin.h"
#include "models/transformer.h"

namespace weft {
namespace {

using Keys = std::map<std::string, double>;

// Fields with a slash, and `sliding_window`, are as runtime/job/rotary_config.h gives them.
HuggingFaceForm llama_form(const std::string& type, const std::string& architecture,
                           const Keys& keys) {
  HuggingFaceForm form{.model_type = type,
                       .architecture = architecture,
                       .prefix = "model.",
                       .fields = {{"layers", {"num_hidden_layers"}},
                                  {"embed", {"hidden_size"}},
                                  {"heads", {"num_attention_heads"}},
                                  {"kv_heads", {"num_key_value_heads"}},
                                  {"head_dim", {"head_dim"}},
                                  {"ff", {"intermediate_size"}},
                                  {"context", {"max_position_embeddings"}},
                                  {"positions", {"max_position_embeddings"}},
                                  {"vocab", {"vocab_size"}},
                                  {"dropout", {"attention_dropout"}},
                                  {"epsilon", {"rms_norm_eps"}},
                                  {"activation", {"hidden_act"}},
                                  {"tied", {"tie_word_embeddings"}},
                                  {"attention_bias", {"attention_bias"}},
                                  {"ff_bias", {"mlp_bias"}},
                                  {"window", {"sliding_window"}},
                                  {"full_layers", {"max_window_layers"}},
                                  {"experts", {"num_local_experts"}},
                                  {"top_k", {"num_experts_per_tok"}},
                                  {"balance", {"router_aux_loss_coef"}},
                                  {"rope_theta", {"rope_theta"}},
                                  {"rope_factor", {"rope/factor"}},
                                  {"rope_low", {"rope/low_freq_factor"}},
                                  {"rope_high", {"rope/high_freq_factor"}},
                                  {"rope_context", {"rope/original_max_position_embeddings"}}},
                       .words = transformer_words(),
                       .ties = {{"model.embed_tokens.weight", "lm_head.weight"}}};
  form.words["attention_bias"] = form.words["ff_bias"] = form.words["tied"];
  if (keys.contains("experts")) {
    form.fixed = {{"router_jitter_noise", "0.0"}};
    form.unstacked = "experts";
  }
  std::erase_if(form.fields, [&](const auto& field) { return !keys.contains(field.first); });
  return form;
}

// The sizes are transformers' defaults, which a config.json need not repeat.
Model family_model(LlamaFamily family, const std::string& type, const std::string& name,
                   Keys keys) {
  keys.insert({{"layers", 32},
               {"embed", 4096},
               {"heads", 32},
               {"head_dim", 0},
               {"context", 1024},
               {"dropout", 0},
               {"epsilon", 1e-6},
               {"activation", 3},
               {"tied", 0},
               {"rope_theta", 1e4},
               {"rope_factor", 1},
               {"rope_low", 1},
               {"rope_high", 4},
               {"rope_context", 8192}});
  return {.name = type,
          .summary = name + " with transformers' default sizes, or those of --init",
          .objective = Objective::next_token,
          .sizes = keys,
          .options = {{"batch", "8"},
                      {"optimizer", "adamw"},
                      {"lr", "0.0003"},
                      {"weight-decay", "0.1"},
                      {"clip-norm", "1"}},
          .predict =
              [family](const Scope& scope, Tensor tokens, const Sizes& sizes) {
                return predict_llama(scope, tokens, sizes, family);
              },
          .hugging_face = llama_form(type, name + "ForCausalLM", keys),
          .reads_prompt_at_once = true};
}

}  // namespace

std::vector<Model> llama_models() {
  const Model llama = family_model(LlamaFamily::llama, "llama", "Llama",
                                   {{"kv_heads", 0},
                                    {"ff", 11008},
                                    {"positions", 2048},
                                    {"vocab", 32000},
                                    {"attention_bias", 0},
                                    {"ff_bias", 0}});
  const Model mistral = family_model(
      LlamaFamily::llama, "mistral", "Mistral",
      {{"kv_heads", 8}, {"ff", 14336}, {"positions", 131072}, {"vocab", 32000}, {"window", 4096}});
  const Model mixtral = family_model(LlamaFamily::llama, "mixtral", "Mixtral",
                                     {{"kv_heads", 8},
                                      {"ff", 14336},
                                      {"positions", 131072},
                                      {"vocab", 32000},
                                      {"window", 0},
                                      {"epsilon", 1e-5},
                                      {"rope_theta", 1e6},
                                      {"experts", 8},
                                      {"top_k", 2},
                                      {"capacity", 0},
                                      {"balance", 0.001}});
  Keys qwen = {{"kv_heads", 32},  {"ff", 22016}, {"positions", 32768},
               {"vocab", 151936}, {"window", 0}, {"full_layers", 28}};
  const Model qwen2 = family_model(LlamaFamily::qwen2, "qwen2", "Qwen2", qwen);
  qwen.insert({{"head_dim", 128}, {"attention_bias", 0}});
  const Model qwen3 = family_model(LlamaFamily::qwen3, "qwen3", "Qwen3", qwen);

  Model mini = resized(llama, "llama-mini", "a small Llama over bytes",
                       {{"layers", 4},
                        {"embed", 256},
                        {"heads", 8},
                        {"kv_heads", 4},
                        {"ff", 704},
                        {"context", 128},
                        {"positions", 0},
                        {"vocab", 256}});
  mini.options["batch"] = "16";
  mini.options["lr"] = "0.002";
  mini.options["warmup"] = "50";
  mini.options["epochs"] = "2";

  const Model large = resized(llama, "llama3-8b", "Llama 3.1, 8.0B",
                              {{"kv_heads", 8},
                               {"ff", 14336},
                               {"context", 8192},
                               {"positions", 131072},
                               {"vocab", 128256},
                               {"epsilon", 1e-5},
                               {"rope_theta", 5e5},
                               {"rope_factor", 8}});
  return {
      llama,
      mistral,
      mixtral,
      qwen2,
      qwen3,
      mini,
      resized(large, "llama3-1b", "Llama 3.2, 1.2B",
              {{"layers", 16}, {"embed", 2048}, {"ff", 8192}, {"tied", 1}, {"rope_factor", 32}}),
      large,
      resized(large, "llama3-70b", "Llama 3.1, 71B",
              {{"layers", 80}, {"embed", 8192}, {"heads", 64}, {"ff", 28672}}),
      resized(large, "llama3-405b", "Llama 3.1, 406B",
              {{"layers", 126}, {"embed", 16384}, {"heads", 128}, {"ff", 53248}})};
}

}  // namespace weft
