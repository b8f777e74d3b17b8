// T5's config.json says several things in one field, and its versions differ in which.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

namespace weft {

// Fills in dense_act_fn and is_gated_act from feed_forward_proj, and scale_decoder_outputs from
// tie_word_embeddings, where the file does not have them. `name` is for errors.
void flatten_t5_config(nlohmann::json& config, const std::string& name);

// The other way, so that transformers 4 and 5 both read it.
void unflatten_t5_config(nlohmann::json& config);

}  // namespace weft
