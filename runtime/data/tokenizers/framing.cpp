#include "runtime/data/tokenizers/framing.h"

#include <algorithm>

#include "layouts/messages.h"
#include "runtime/data/tokenizers/sections.h"

namespace weft {
namespace {

using FrameItems = std::vector<TokenFraming::Item>;
constexpr int32_t kFirst = TokenFraming::kFirstText, kSecond = TokenFraming::kSecondText;

// A template is a list of special tokens, with each text once among them.
FrameItems items_of_template(const nlohmann::json& step, const char* key, const std::string& name) {
  FrameItems items;
  for (const nlohmann::json& item : step.at(key)) {
    const bool is_text = item.contains("Sequence");
    const nlohmann::json& body = item.at(is_text ? "Sequence" : "SpecialToken");
    const int32_t segment = body.contains("type_id") ? checked_token_id(body["type_id"], name) : 0;
    if (is_text) {
      items.push_back({body.at("id") == "A" ? kFirst : kSecond, segment});
      continue;
    }
    const nlohmann::json& token = step.at("special_tokens").at(body.at("id").get<std::string>());
    for (const nlohmann::json& id : token.at("ids"))
      items.push_back({checked_token_id(id, name), segment});
  }
  return items;
}

TokenFraming framing_of_template(const nlohmann::json& step, const std::string& name) {
  const auto count = [](const FrameItems& items, int32_t text) {
    return std::ranges::count(items, text, &TokenFraming::Item::id);
  };
  TokenFraming framing{items_of_template(step, "single", name), {}};
  if (count(framing.single, kFirst) != 1 || count(framing.single, kSecond) != 0)
    refuse_tokenizer(name, "post_processor", "a template without exactly one $A");
  if (step.contains("pair")) framing.pair = items_of_template(step, "pair", name);
  if (count(framing.pair, kFirst) != 1 || count(framing.pair, kSecond) != 1) framing.pair.clear();
  return framing;
}

// transformers' "longest_first": the longer text is cut, and both if that is not enough.
void cut_to_room(int64_t& first, int64_t& second, int64_t room) {
  int64_t& shorter = first > second ? second : first;
  int64_t& longer = first > second ? first : second;
  shorter = std::min(shorter, room / 2);
  longer = std::min(longer, room - shorter);
}

}  // namespace

TokenFraming bert_framing(int32_t start, int32_t separator) {
  return {{{start}, {kFirst}, {separator}},
          {{start}, {kFirst}, {separator}, {kSecond, 1}, {separator, 1}}};
}

TokenFraming roberta_framing(int32_t start, int32_t separator) {
  return {{{start}, {kFirst}, {separator}},
          {{start}, {kFirst}, {separator}, {separator}, {kSecond}, {separator}}};
}

Tokenizer::Row TokenFraming::frame(std::span<const int32_t> first,
                                   std::optional<std::span<const int32_t>> second,
                                   int64_t limit) const {
  const FrameItems& items = second ? pair : single;
  if (items.empty()) refuse("the tokenizer's post_processor has no template for a pair of texts");
  const int64_t specials = std::ssize(items) - (second ? 2 : 1);
  if (limit <= specials)
    refuse("{} tokens leave no room for text beside {} special tokens", limit, specials);
  int64_t of_first = std::ssize(first), of_second = second ? std::ssize(*second) : 0;
  cut_to_room(of_first, of_second, limit - specials);
  Tokenizer::Row row;
  for (const Item& item : items) {
    const std::span<const int32_t> ids = item.id == kFirst    ? first.first(of_first)
                                         : item.id == kSecond ? second->first(of_second)
                                                              : std::span(&item.id, 1);
    row.ids.insert(row.ids.end(), ids.begin(), ids.end());
    row.segments.resize(row.ids.size(), item.segment);
  }
  return row;
}

TokenFraming read_framing(const nlohmann::json& section, const std::string& name) {
  std::optional<TokenFraming> framing;
  for (const nlohmann::json& step : steps_of(section, "processors")) {
    const std::string type = step_type(step);
    if (type == "ByteLevel") continue;  // It only moves offsets.
    if (framing) refuse_tokenizer(name, "second post_processor", type);
    if (type == "TemplateProcessing") {
      framing = framing_of_template(step, name);
    } else if (type == "BertProcessing" || type == "RobertaProcessing") {
      framing = (type == "BertProcessing" ? bert_framing : roberta_framing)(
          checked_token_id(step.at("cls").at(1), name),
          checked_token_id(step.at("sep").at(1), name));
    } else {
      refuse_tokenizer(name, "post_processor", type);
    }
  }
  return framing.value_or(TokenFraming{});
}

}  // namespace weft
