// What the config.json of a model with rotary positions spells in several ways. A HuggingFaceForm
// sees one flat spelling: "rope_theta", Llama 3's scaling as "rope/factor" and so on, and a
// "sliding_window" that is null unless it applies, from the layer "max_window_layers" on.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

namespace weft {

// Refuses what the flat spelling cannot say. `name` is the file's.
void flatten_rotary_config(nlohmann::json& config, const std::string& name);

// Back to the spelling that both transformers 4 and 5 read.
void unflatten_rotary_config(nlohmann::json& config);

}  // namespace weft
