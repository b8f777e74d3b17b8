// A classifier's classes in a Hugging Face config.json.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "layouts/shape.h"

namespace weft {

struct ConfiguredClasses {
  int64_t count = 0;
  Names names;  // Empty where they are only transformers' LABEL_0, LABEL_1 and so on.
};

// Refuses a model for regression, or for several classes at once. `name` is for errors.
ConfiguredClasses read_classes(const nlohmann::json& config, const std::string& name);

// The fields id2label and label2id.
nlohmann::json class_fields(const ConfiguredClasses& classes);

}  // namespace weft
