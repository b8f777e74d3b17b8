// A model's sizes in and out of a Hugging Face config.json.
#pragma once

#include <filesystem>
#include <nlohmann/json_fwd.hpp>
#include <vector>

#include "runtime/settings/options.h"
#include "runtime/tasks/model.h"

namespace weft {

// The model and the sizes that `config` describes. Refuses an architecture, or a variant of one,
// that none of `models` is. `wanted` is the user's choice of model, or null.
Options read_config(const std::filesystem::path& config, const std::vector<Model>& models,
                    const Model* wanted);

void write_config(const std::filesystem::path& config, const HuggingFaceForm& form,
                  const Sizes& sizes, const nlohmann::json& special_tokens, DType type);

// Whether the weights at `path` hold a tensor of the form's `ties` twice, with different values.
bool has_untied_weights(const std::filesystem::path& path, const HuggingFaceForm& form);

}  // namespace weft
