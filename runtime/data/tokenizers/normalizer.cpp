#include "runtime/data/tokenizers/normalizer.h"

#include "runtime/data/tokenizers/character_map.h"
#include "runtime/data/tokenizers/pattern.h"
#include "runtime/data/tokenizers/sections.h"
#include "runtime/data/tokenizers/unicode.h"

namespace weft {
namespace {

std::string with_matches_replaced(std::string_view text, const Pattern& pattern,
                                  std::string_view to) {
  std::string out;
  for (size_t at = 0; at < text.size();) {
    const auto [begin, end] = pattern.find(text, at);
    out.append(text, at, begin - at).append(begin < end ? to : "");
    at = end;
  }
  return out;
}

}  // namespace

TextNormalizer::TextNormalizer(const nlohmann::json& section, const std::string& name) {
  for (const nlohmann::json& step : steps_of(section, "normalizers")) {
    const std::string type = step_type(step);
    if (type == "NFC") {
      steps_.emplace_back(to_nfc);
    } else if (type == "Prepend") {
      steps_.emplace_back([prefix = step.at("prepend").get<std::string>()](std::string_view text) {
        return text.empty() ? std::string() : prefix + std::string(text);
      });
    } else if (type == "Precompiled") {
      const auto table = field_or<std::string>(step, "precompiled_charsmap", "");
      if (table.empty()) continue;
      steps_.emplace_back(std::bind_front(&CharacterMap::apply, CharacterMap(table, name)));
    } else if (type == "Strip") {
      steps_.emplace_back([left = field_or(step, "strip_left", false),
                           right = field_or(step, "strip_right", false)](std::string_view text) {
        if (left) text = without_first_spaces(text);
        return std::string(right ? without_last_spaces(text) : text);
      });
    } else if (type == "Replace" && step.at("pattern").contains("Regex")) {
      steps_.emplace_back([from = Pattern(step["pattern"]["Regex"].get<std::string>(), name),
                           to = step.at("content").get<std::string>()](std::string_view text) {
        return with_matches_replaced(text, from, to);
      });
    } else if (type == "Replace") {
      steps_.emplace_back([from = replaced_text(step, name),
                           to = step.at("content").get<std::string>()](std::string_view text) {
        return with_replaced(text, from, to);
      });
    } else {
      refuse_tokenizer(name, "normalizer", type);
    }
  }
}

std::string TextNormalizer::normalize(std::string_view text) const {
  std::string result(text);
  for (const auto& step : steps_) result = step(result);
  return result;
}

}  // namespace weft
