#include "runtime/job/hugging_face.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "layouts/messages.h"
#include "runtime/files/files.h"
#include "runtime/files/json.h"

namespace weft {

using Json = nlohmann::json;

Options read_config(const std::filesystem::path& config, const std::vector<Model>& models,
                    const Model* wanted) {
  const Json json = read_json(config);
  const Json type = json.value("model_type", Json());
  const auto has_type = [&](const Model& model) {
    return model.hugging_face && type == model.hugging_face->model_type;
  };
  const auto base = std::ranges::find_if(models, has_type);
  if (base == models.end()) {
    Names known;
    for (const Model& model : models) {
      if (model.hugging_face && std::ranges::count(known, model.hugging_face->model_type) == 0) {
        known.push_back(model.hugging_face->model_type);
      }
    }
    refuse("{} has the model_type {} and the architectures {}, and weft has only: {}",
           config.string(), printable(type.dump()),
           printable(json.value("architectures", Json()).dump(), 100), join(known));
  }
  if (wanted != nullptr && !has_type(*wanted)) {
    refuse("{} describes a {} model, which --model {} is not", config.string(), base->name,
           wanted->name);
  }
  const HuggingFaceForm& form = *base->hugging_face;
  for (const auto& [field, value] : form.fixed) {
    if (json.contains(field) && json[field] != Json::parse(value)) {
      refuse("{} has {} = {}, and weft's {} supports only {}", config.string(), field,
             printable(json[field].dump()), base->name, value);
    }
  }
  Options options{{{"model", wanted != nullptr ? wanted->name : base->name}}};
  for (const auto& [key, fields] : form.fields) {
    const Json value = json.value(fields.front(), Json(base->sizes.at(key)));
    if (!value.is_null() && !value.is_number()) {
      refuse("{} has {} = {}, which is not a number", config.string(), fields.front(),
             printable(value.dump()));
    }
    options.sizes[key] = value.is_null() ? 0 : value.get<double>();
  }
  return options;
}

void write_config(const std::filesystem::path& config, const HuggingFaceForm& form,
                  const Sizes& sizes, std::optional<int32_t> end_of_text) {
  Json json = {{"model_type", form.model_type},
               {"architectures", Json::array({form.architecture})},
               {"dtype", "float32"}};
  json["bos_token_id"] = json["eos_token_id"] = end_of_text ? Json(*end_of_text) : Json();
  for (const auto& [field, value] : form.fixed) json[field] = Json::parse(value);
  for (const auto& [key, fields] : form.fields) {
    const double value = sizes.real(key);
    for (const std::string& field : fields) {
      // Where two keys share a field, one is a limit on the other.
      if (json.contains(field) && json[field] > value) continue;
      json[field] = value >= 1 && value == std::floor(value) ? Json(static_cast<int64_t>(value))
                                                             : Json(value);
    }
  }
  AtomicFile file(config);
  file.append(json.dump(2) + "\n");
  file.commit();
}

}  // namespace weft
