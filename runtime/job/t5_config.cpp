#include "runtime/job/t5_config.h"

#include <nlohmann/json.hpp>

#include "layouts/messages.h"
#include "runtime/files/files.h"

namespace weft {

// "gated-gelu" is GELU with tanh, though "gelu" is the exact one.
void flatten_t5_config(nlohmann::json& config, const std::string& name) {
  const nlohmann::json field = config.value("feed_forward_proj", nlohmann::json("relu"));
  if (!field.is_string()) refuse("{} has feed_forward_proj = {}", name, printable(field.dump()));
  const auto kind = field.get<std::string>();
  const bool gated = kind.starts_with("gated-");
  config.emplace("is_gated_act", gated);
  config.emplace("dense_act_fn", kind == "gated-gelu" ? "gelu_new" : kind.substr(gated ? 6 : 0));
  config.emplace("tie_word_embeddings", true);
  config.emplace("scale_decoder_outputs", config["tie_word_embeddings"] != false);
}

void unflatten_t5_config(nlohmann::json& config) {
  const auto activation = config["dense_act_fn"].get<std::string>();
  config["feed_forward_proj"] = config["is_gated_act"] != true ? activation
                                : activation == "gelu_new"     ? "gated-gelu"
                                : activation == "gelu"         ? "gated-gelu_python"
                                                               : "gated-" + activation;
  if (config["num_decoder_layers"] == 0) config["num_decoder_layers"] = config["num_layers"];
  config["decoder_start_token_id"] = config["decoder_start_token_id"].get<int64_t>();
}

}  // namespace weft
