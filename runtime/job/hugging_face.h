// A model's sizes in and out of a Hugging Face config.json.
#pragma once

#include <filesystem>
#include <nlohmann/json_fwd.hpp>
#include <vector>

#include "runtime/settings/options.h"
#include "runtime/tasks/model.h"

namespace weft {

// The model and the sizes that `config` describes. Refuses an architecture, or a variant of one,
// that none of `models` is. `wanted` is the user's choice of model, or null, and `task` may be
// empty.
Options read_config(const std::filesystem::path& config, const std::vector<Model>& models,
                    const Model* wanted, const std::string& task);

// `more` has the fields on special tokens and classes, and may name another architecture.
void write_config(const std::filesystem::path& config, const HuggingFaceForm& form,
                  const Sizes& sizes, const nlohmann::json& more, DType type);

// The names of the classes, if `folder` has a classifier that names them.
Names configured_class_names(const std::filesystem::path& folder);

// Whether the weights at `path` hold a tensor of the form's `ties` twice, with different values.
bool has_untied_weights(const std::filesystem::path& path, const HuggingFaceForm& form);

}  // namespace weft
