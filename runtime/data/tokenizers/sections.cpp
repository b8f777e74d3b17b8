#include "runtime/data/tokenizers/sections.h"

#include "layouts/messages.h"
#include "runtime/files/files.h"

namespace weft {

const nlohmann::json& section_of(const nlohmann::json& file, const char* key) {
  static const nlohmann::json kAbsent;
  return file.contains(key) ? file.at(key) : kAbsent;
}

std::string step_type(const nlohmann::json& step) {
  return field_or<std::string>(step, "type", "none");
}

std::vector<nlohmann::json> steps_of(const nlohmann::json& section, const char* list) {
  std::vector<nlohmann::json> steps;
  if (step_type(section) == "Sequence") {
    for (const nlohmann::json& inner : section.at(list))
      for (nlohmann::json& step : steps_of(inner, list)) steps.push_back(std::move(step));
  } else if (!section.is_null()) {
    steps.push_back(section);
  }
  return steps;
}

int32_t checked_token_id(const nlohmann::json& id, const std::string& name) {
  constexpr int64_t kMaxId = 4'000'000;
  if (!id.is_number_unsigned() || id.get<uint64_t>() >= kMaxId) {
    refuse("{} has the token id {}, but ids go from 0 to {}", name, printable(id.dump()),
           format_count(kMaxId - 1));
  }
  return id.get<int32_t>();
}

std::string replaced_text(const nlohmann::json& step, const std::string& name) {
  auto text = field_or<std::string>(step.at("pattern"), "String", "");
  if (text.empty()) refuse_tokenizer(name, "Replace pattern", step.at("pattern").dump());
  return text;
}

std::string prepend_scheme_of(const nlohmann::json& step, const std::string& name) {
  if (!field_or(step, "add_prefix_space", true)) return "never";  // As older files say it.
  auto scheme = field_or<std::string>(step, "prepend_scheme", "always");
  if (scheme != "always" && scheme != "first" && scheme != "never")
    refuse_tokenizer(name, "prepend_scheme", scheme);
  return scheme;
}

void refuse_tokenizer(const std::string& name, std::string_view what, std::string_view value) {
  refuse(
      "{}: the {} '{}' is not supported. weft reads the BPE of GPT-2, Llama, Mistral, Qwen and "
      "SmolLM, BERT's WordPiece and T5's Unigram",
      name, what, printable(value));
}

}  // namespace weft
