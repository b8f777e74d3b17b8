// The folder of a model of pictures: the lists in its config.json, and its
// preprocessor_config.json.
#pragma once

#include <filesystem>
#include <map>
#include <nlohmann/json_fwd.hpp>

#include "runtime/data/sizes.h"

namespace weft {

inline constexpr const char* kPreprocessorConfig = "preprocessor_config.json";

// Gives each number of `depths`, `hidden_sizes` and `image_size` a field, such as "depths[0]". A
// stage that is not there has a depth of 0.
void flatten_vision_config(nlohmann::json& config, const std::string& name);
void unflatten_vision_config(nlohmann::json& config);

// Sets the keys of models/pixels.h, and `rows` and `cols`, from the file in `folder` if there is
// one.
void read_preprocessor(const std::filesystem::path& folder, const std::string& model_type,
                       std::map<std::string, double>& sizes);
void write_preprocessor(const std::filesystem::path& folder, const Sizes& sizes, bool resizes);

}  // namespace weft
