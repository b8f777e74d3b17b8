#include "runtime/job/rotary_config.h"

#include <array>
#include <nlohmann/json.hpp>

#include "layouts/messages.h"
#include "runtime/files/files.h"

namespace weft {
namespace {

using Json = nlohmann::json;

constexpr std::array kScalingFields = {"factor", "low_freq_factor", "high_freq_factor",
                                       "original_max_position_embeddings"};

std::string flat_name(const char* field) { return std::string("rope/") + field; }

// transformers 4 writes rope_theta and rope_scaling, and 5 writes both into rope_parameters.
void flatten_rope(Json& config, const std::string& name) {
  const char* field = config["rope_scaling"].empty() ? "rope_parameters" : "rope_scaling";
  const Json rope = config[field].is_null() ? Json::object() : config[field];
  if (!rope.is_object()) refuse("{} has {} = {}", name, field, printable(rope.dump()));
  if (rope.contains("rope_theta")) config["rope_theta"] = rope["rope_theta"];
  for (const Json& share :
       {rope.value("partial_rotary_factor", Json()), config["partial_rotary_factor"]}) {
    if (!share.is_null() && share != 1)
      refuse("{} has partial_rotary_factor = {}, and weft supports only 1", name,
             printable(share.dump()));
  }
  const Json type = rope.value("rope_type", rope.value("type", Json("default")));
  if (type == "default") return;
  if (type != "llama3") {
    refuse(R"({} has {} of the rope_type {}, and weft supports only "default" and "llama3")", name,
           field, printable(type.dump()));
  }
  for (const char* number : kScalingFields) {
    if (!rope.contains(number)) refuse("{} lacks {} in its {}", name, number, field);
    config[flat_name(number)] = rope[number];
  }
}

// Qwen names a window even where it uses none. layer_types, if present, has the last word.
void flatten_window(Json& config, const std::string& name) {
  if (config["model_type"] != "qwen2" && config["model_type"] != "qwen3") return;
  if (config["use_sliding_window"] != true) config["sliding_window"] = nullptr;
  config.emplace("sliding_window", 4096);
  const Json types = config["layer_types"];
  if (!types.is_array()) return;
  const auto first = std::find_if(types.begin(), types.end(),
                                  [](const Json& type) { return type != "full_attention"; });
  if (!std::all_of(first, types.end(),
                   [](const Json& type) { return type == "sliding_attention"; }))
    refuse("{} has layer_types that are not full_attention and then sliding_attention", name);
  config["max_window_layers"] = first - types.begin();
}

}  // namespace

void flatten_rotary_config(Json& config, const std::string& name) {
  flatten_rope(config, name);
  flatten_window(config, name);
}

void unflatten_rotary_config(Json& config) {
  Json scaling = {{"rope_type", "llama3"}};
  for (const char* field : kScalingFields) {
    scaling[field] = config[flat_name(field)];
    config.erase(flat_name(field));
  }
  // transformers insists that these are written as real numbers.
  for (const char* field : {"factor", "low_freq_factor", "high_freq_factor"})
    scaling[field] = scaling[field].get<double>();
  config["rope_theta"] = config["rope_theta"].get<double>();
  if (config.contains("router_aux_loss_coef"))
    config["router_aux_loss_coef"] = config["router_aux_loss_coef"].get<double>();
  config["rope_scaling"] = scaling["factor"] == 1 ? Json() : scaling;

  if (config["num_key_value_heads"] == 0)
    config["num_key_value_heads"] = config["num_attention_heads"];
  if (!config.contains("sliding_window")) return;
  if (config["sliding_window"] == 0) config["sliding_window"] = nullptr;
  if (!config.contains("max_window_layers")) return;
  config["max_window_layers"] = config["max_window_layers"].get<int64_t>();
  config["use_sliding_window"] = !config["sliding_window"].is_null();
}

}  // namespace weft
