// A model's sizes in and out of a Hugging Face config.json.
#pragma once

#include <filesystem>
#include <vector>

#include "runtime/settings/options.h"
#include "runtime/tasks/model.h"

namespace weft {

// The model and the sizes that `config` describes. Refuses an architecture, or a variant of one,
// that none of `models` is. `wanted` is the user's choice of model, or null.
Options read_config(const std::filesystem::path& config, const std::vector<Model>& models,
                    const Model* wanted);

void write_config(const std::filesystem::path& config, const HuggingFaceForm& form,
                  const Sizes& sizes, std::optional<int32_t> end_of_text);

}  // namespace weft
