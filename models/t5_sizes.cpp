// The models that t5.cpp builds: their sizes, and how those stand in config.json.
#include "models/builtin.h"
#include "models/transformer.h"

namespace weft {
namespace {

// The fields on the activation and the head are as runtime/job/t5_config.h gives them.
HuggingFaceForm t5_form() {
  HuggingFaceForm form{.model_type = "t5",
                       .architecture = "T5ForConditionalGeneration",
                       .fields = {{"layers", {"num_layers"}},
                                  {"decoder_layers", {"num_decoder_layers"}},
                                  {"embed", {"d_model"}},
                                  {"heads", {"num_heads"}},
                                  {"head_dim", {"d_kv"}},
                                  {"ff", {"d_ff"}},
                                  {"context", {"n_positions"}},
                                  {"vocab", {"vocab_size"}},
                                  {"buckets", {"relative_attention_num_buckets"}},
                                  {"max_distance", {"relative_attention_max_distance"}},
                                  {"dropout", {"dropout_rate"}},
                                  {"epsilon", {"layer_norm_epsilon"}},
                                  {"activation", {"dense_act_fn"}},
                                  {"gated", {"is_gated_act"}},
                                  {"tied", {"tie_word_embeddings"}},
                                  {"scaled_head", {"scale_decoder_outputs"}},
                                  {"start_token", {"decoder_start_token_id"}}},
                       .fixed = {{"is_encoder_decoder", "true"}},
                       .words = transformer_words(),
                       .ties = {{"shared.weight", "lm_head.weight"}}};
  form.words["gated"] = form.words["scaled_head"] = form.words["tied"];
  return form;
}

}  // namespace

std::vector<Model> t5_models() {
  const Model t5{.name = "t5",
                 .summary = "T5 with transformers' default sizes, or those of --init",
                 .objective = Objective::text_to_text,
                 .sizes = {{"layers", 6},
                           {"decoder_layers", 0},
                           {"embed", 512},
                           {"heads", 8},
                           {"head_dim", 64},
                           {"ff", 2048},
                           {"context", 512},
                           {"target_context", 0},
                           {"vocab", 32128},
                           {"buckets", 32},
                           {"max_distance", 128},
                           {"dropout", 0.1},
                           {"epsilon", 1e-6},
                           {"activation", 2},
                           {"gated", 0},
                           {"tied", 1},
                           {"scaled_head", 1},
                           {"start_token", 0}},
                 .options = {{"batch", "8"},
                             {"optimizer", "adamw"},
                             {"lr", "0.0003"},
                             {"weight-decay", "0.01"},
                             {"clip-norm", "1"}},
                 .hugging_face = t5_form(),
                 .predict_target = predict_t5};
  Model mini = resized(t5, "t5-mini", "a small T5 over bytes",
                       {{"layers", 2},
                        {"embed", 256},
                        {"head_dim", 0},
                        {"ff", 0},
                        {"context", 128},
                        {"vocab", 256},
                        {"dropout", 0}});
  mini.options["batch"] = "16";
  mini.options["lr"] = "0.002";
  mini.options["warmup"] = "50";
  mini.options["epochs"] = "2";
  return {
      t5, mini, resized(t5, "t5-small", "T5, 61M parameters", {}),
      resized(t5, "t5-base", "T5, 223M",
              {{"layers", 12}, {"embed", 768}, {"heads", 12}, {"ff", 3072}}),
      resized(t5, "t5-11b", "T5, 11B",
              {{"layers", 24}, {"embed", 1024}, {"heads", 128}, {"head_dim", 128}, {"ff", 65536}})};
}

}  // namespace weft
