#include "runtime/job/hugging_face.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "layouts/messages.h"
#include "runtime/files/files.h"
#include "runtime/files/json.h"
#include "runtime/job/class_config.h"
#include "runtime/job/rotary_config.h"
#include "runtime/job/t5_config.h"
#include "runtime/job/vision_config.h"
#include "runtime/weights/names.h"

namespace weft {

using Json = nlohmann::json;

namespace {

// transformers takes these names for every model, in place of the model's own.
Json field_or_alias(const Json& json, const std::string& field, const Json& otherwise) {
  static const std::map<std::string, std::string> kAliases = {
      {"n_layer", "num_hidden_layers"},
      {"n_embd", "hidden_size"},
      {"n_head", "num_attention_heads"},
      {"n_positions", "max_position_embeddings"}};
  const auto alias = kAliases.find(field);
  const Json own = json.value(field, otherwise);
  return alias == kAliases.end() ? own : json.value(alias->second, own);
}

// The place of `value` among `words`.
double meaning_of(const Json& value, const std::vector<Names>& words, const std::string& where) {
  Names all;
  for (size_t meaning = 0; meaning < words.size(); ++meaning) {
    if (std::ranges::count(words[meaning], value.dump()) > 0) return static_cast<double>(meaning);
    all.push_back(join(words[meaning]));
  }
  refuse("{} = {}, and weft supports only {}", where, printable(value.dump()), join(all));
}

std::string architecture_in(const Json& json) {
  const Json all = json.value("architectures", Json());
  return all.is_array() && !all.empty() && all[0].is_string() ? all[0] : "";
}

}  // namespace

Names configured_class_names(const std::filesystem::path& folder) try {
  const Json json = read_json(folder / "config.json");
  return architecture_in(json).ends_with("Classification") ? read_classes(json, "").names : Names();
} catch (const InputError&) {
  return {};  // Bare weights have no such file, and read_config() says what is wrong with one.
}

Options read_config(const std::filesystem::path& config, const std::vector<Model>& models,
                    const Model* wanted, const std::string& task) {
  Json json = read_json(config);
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
  if (!json.value("quantization_config", Json()).is_null())
    refuse("{} describes a quantized model. Use its weights in floating point", config.string());
  const HuggingFaceForm& form = *base->hugging_face;
  const bool rotary = form.fields.contains("rope_theta");
  if (rotary) flatten_rotary_config(json, config.string());
  if (form.fields.contains("scaled_head")) flatten_t5_config(json, config.string());
  if (form.fields.contains("channels")) flatten_vision_config(json, config.string());
  for (const auto& [field, value] : form.fixed) {
    if (json.contains(field) && json[field] != Json::parse(value)) {
      refuse("{} has {} = {}, and weft's {} supports only {}", config.string(), field,
             printable(json[field].dump()), base->name, value);
    }
  }
  Options options{{{"model", wanted != nullptr ? wanted->name : base->name}}};
  for (const auto& [key, fields] : form.fields) {
    if (form.words.contains(key) && json.contains(fields.front())) {
      options.sizes[key] = meaning_of(json[fields.front()], form.words.at(key),
                                      config.string() + " has " + fields.front());
      continue;
    }
    const double usual = (base->sizes.contains(key) ? base->sizes : base->without_data).at(key);
    const Json value = field_or_alias(json, fields.front(), usual);
    if (!value.is_null() && !value.is_number()) {
      refuse("{} has {} = {}, which is not a number", config.string(), fields.front(),
             printable(value.dump()));
    }
    options.sizes[key] = value.is_null() ? 0 : value.get<double>();
  }
  if (!form.classifier.empty() && architecture_in(json) == form.classifier &&
      (task.empty() || task == "classify")) {
    options.values["task"] = "classify";
    options.sizes["classes"] = static_cast<double>(read_classes(json, config.string()).count);
  }
  if (base->sizes.contains("fit_filter"))
    read_preprocessor(config.parent_path(), form.model_type, options.sizes);
  // Such a model may have 100,000 positions, far more than most machines can train on at once.
  if (rotary)
    options.sizes["context"] = std::min(options.sizes["positions"], base->sizes.at("context"));
  return options;
}

void write_config(const std::filesystem::path& config, const HuggingFaceForm& form,
                  const Sizes& sizes, const Json& more, DType type) {
  Json json = {{"model_type", form.model_type},
               {"architectures", Json::array({form.architecture})},
               {"dtype", type == DType::bf16 ? "bfloat16" : "float32"}};
  json.update(more);
  for (const auto& [field, value] : form.fixed) json[field] = Json::parse(value);
  for (const auto& [key, fields] : form.fields) {
    const double value = sizes.real(key);
    for (const std::string& field : fields) {
      if (form.words.contains(key)) {
        json[field] = Json::parse(form.words.at(key).at(sizes.count(key, 0)).front());
        continue;
      }
      // Where two keys share a field, one is a limit on the other.
      if (json.contains(field) && json[field] > value) continue;
      json[field] = value >= 1 && value == std::floor(value) ? Json(static_cast<int64_t>(value))
                                                             : Json(value);
    }
  }
  if (form.fields.contains("rope_theta")) unflatten_rotary_config(json);
  if (form.fields.contains("scaled_head")) unflatten_t5_config(json);
  if (form.fields.contains("channels")) unflatten_vision_config(json);
  write_whole_file(config, json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n");
}

bool has_untied_weights(const std::filesystem::path& path, const HuggingFaceForm& form) try {
  constexpr int64_t kBlock = 1 << 20;
  const TensorFiles files(path);
  const TensorNames names(files, form.prefix);
  for (const auto& [name, other] : form.ties) {
    const TensorEntry* a = names.find(name);
    const TensorEntry* b = names.find(other);
    if (a == nullptr || b == nullptr) continue;
    if (a->shape != b->shape) return true;
    for (int64_t first = 0; first < a->elements(); first += kBlock) {
      const Box box = {{first, std::min(first + kBlock, a->elements())}};
      std::vector<float> of_a(volume(box)), of_b(volume(box));
      files.read(a->name, {a->elements()}, box, of_a);
      files.read(b->name, {b->elements()}, box, of_b);
      if (bytes_of(of_a) != bytes_of(of_b)) return true;
    }
  }
  return false;
} catch (const InputError&) {
  return false;  // `plan` needs no weights, and loading them will say what is wrong.
}

}  // namespace weft
