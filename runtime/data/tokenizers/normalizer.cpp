#include "runtime/data/tokenizers/normalizer.h"

#include "runtime/data/tokenizers/sections.h"
#include "runtime/data/tokenizers/unicode.h"

namespace weft {

TextNormalizer::TextNormalizer(const nlohmann::json& section, const std::string& name) {
  for (const nlohmann::json& step : steps_of(section, "normalizers")) {
    const std::string type = step_type(step);
    if (type == "NFC") {
      steps_.emplace_back(to_nfc);
    } else if (type == "Prepend") {
      steps_.emplace_back([prefix = step.at("prepend").get<std::string>()](std::string_view text) {
        return text.empty() ? std::string() : prefix + std::string(text);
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
