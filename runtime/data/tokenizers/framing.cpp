#include "runtime/data/tokenizers/framing.h"

#include "runtime/data/tokenizers/sections.h"

namespace weft {
namespace {

// A template is a list of special tokens, with the text once among them.
TokenFraming framing_of_template(const nlohmann::json& step, const std::string& name) {
  TokenFraming framing;
  int texts = 0;
  for (const nlohmann::json& item : step.at("single")) {
    if (item.contains("Sequence")) {
      ++texts;
      continue;
    }
    const auto token = item.at("SpecialToken").at("id").get<std::string>();
    for (const nlohmann::json& id : step.at("special_tokens").at(token).at("ids"))
      (texts == 0 ? framing.before : framing.after).push_back(checked_token_id(id, name));
  }
  if (texts != 1) refuse_tokenizer(name, "post_processor", "a template without exactly one $A");
  return framing;
}

}  // namespace

TokenFraming read_framing(const nlohmann::json& section, const std::string& name) {
  std::optional<TokenFraming> framing;
  for (const nlohmann::json& step : steps_of(section, "processors")) {
    const std::string type = step_type(step);
    if (type == "ByteLevel") continue;  // It only moves offsets.
    if (framing) refuse_tokenizer(name, "second post_processor", type);
    if (type == "TemplateProcessing") {
      framing = framing_of_template(step, name);
    } else if (type == "BertProcessing" || type == "RobertaProcessing") {
      framing = TokenFraming{{checked_token_id(step.at("cls").at(1), name)},
                             {checked_token_id(step.at("sep").at(1), name)}};
    } else {
      refuse_tokenizer(name, "post_processor", type);
    }
  }
  return framing.value_or(TokenFraming{});
}

}  // namespace weft
