#include "runtime/data/records/record_fields.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "layouts/messages.h"
#include "runtime/data/tokenizers/unicode.h"
#include "runtime/files/files.h"
#include "runtime/files/json.h"

namespace weft {
namespace {

using nlohmann::json;

// "an array", "a number" or "null".
std::string type_with_article(const json& value) {
  return (value.is_null()         ? ""
          : value.is_structured() ? "an "
                                  : "a ") +
         std::string(value.type_name());
}

// A table's cell holds a list as JSON.
json list_in_cell(const std::string& cell, const std::string& field) {
  if (cell.starts_with("[{'")) {
    refuse("the field '{}' is in Python's notation, not in JSON. Save the records as JSON Lines",
           field);
  }
  // parse_json() takes only objects.
  return parse_json("{\"\":" + cell + "}", fmt::format("the field '{}'", field)).at("");
}

// 2, 2.0 and " 2" are one label, as are true and "True": that is how tables come to spell them.
std::string label_in(const json& value, const std::string& field) {
  if (value.is_structured())
    refuse("the field '{}' is {}, and must be one class", field, type_with_article(value));
  const std::string spelled = value.is_string() ? value.get<std::string>() : value.dump();
  if (valid_utf8_prefix(spelled) < spelled.size())
    refuse("the field '{}' is not valid UTF-8. Save the file as UTF-8", field);
  std::string label(without_first_spaces(without_last_spaces(spelled)));
  if (label.empty()) refuse("the field '{}' is empty", field);
  if (label == "True" || label == "TRUE") return "true";
  if (label == "False" || label == "FALSE") return "false";
  double number = 0;
  const char* end = label.data() + label.size();
  if (label.find('.') == std::string::npos || std::from_chars(label.data(), end, number).ptr != end)
    return label;
  if (number == std::floor(number)) return fmt::format("{:.0f}", number);
  refuse("the field '{}' is {}, and a class is a whole number or a name", field, label);
}

}  // namespace

std::optional<std::string> find_field(const json& record, const std::string& name) {
  if (record.contains(name)) return name;
  for (const auto& field : record.items()) {
    if (same_field_name(field.key(), name)) return field.key();
  }
  return std::nullopt;
}

std::string list_fields(const json& record) {
  Names names;
  for (const auto& field : record.items()) names.push_back(printable(field.key()));
  return names.empty() ? "It has no fields" : "Its fields are: " + printable(join(names), 400);
}

Names RecordFields::possible_names(const FieldNames& given) {
  Names names = {"text",   "prompt", "completion", "response", "messages",
                 "source", "target", "label",      "text_pair"};
  for (const auto& entry : given) names.push_back(entry.second);
  return names;
}

RecordFields::RecordFields(const json& first, const FieldNames& given, RecordUse task) {
  for (const auto& [use, name] : given) {
    if (is_part_of_message(use) || find_field(first, name)) renamed_[use] = name;
  }
  switch (task) {
    case RecordUse::next_token: choose_for_next_token(first); break;
    case RecordUse::text_to_text: choose_for_text_to_text(first); break;
    default: choose_for_classifying(first, /*needs_label=*/task == RecordUse::classify);
  }
  for (const std::string& use : uses_) {
    const bool may_be_response = use == "completion" && !renamed_.contains(use);
    for (const std::string& name :
         {name_for(use), std::string(may_be_response ? "response" : "")}) {
      const std::optional<std::string> found = find_field(first, name);
      if (!name.empty() && found && std::ranges::count(names_, *found) == 0)
        names_.push_back(*found);
    }
  }
}

void RecordFields::choose(RecordKind kind, Names uses) {
  kind_ = kind;
  uses_ = std::move(uses);
}

void RecordFields::choose_for_next_token(const json& first) {
  const auto has = [&](const char* use) { return find(first, use) != nullptr; };
  const auto named = [&](const char* use) { return renamed_.contains(use); };
  const auto refuse_labels = [&] {
    refuse(
        "records of text and label are for --task classify, with a model such as BERT. To learn "
        "the text alone, give --fields text={}",
        name_for("text"));
  };
  const auto refuse_pairs = [&] {
    refuse(
        "records of source and target are for an encoder-decoder, such as T5. To learn them as "
        "completions, give --fields prompt={},completion={}",
        name_for("source"), name_for("target"));
  };
  const auto chat = [&] { choose(RecordKind::chat, {"messages"}); };
  const auto document = [&] { choose(RecordKind::document, {"text"}); };
  const auto completion = [&] {
    const bool is_chat = has("prompt") && find(first, "prompt")->is_array();
    choose(is_chat ? RecordKind::chat : RecordKind::completion, {"prompt", "completion"});
  };
  if (named("label") || named("text_pair")) refuse_labels();
  if (named("source") || named("target")) refuse_pairs();
  if (named("messages")) return chat();
  if (named("prompt") || named("completion")) return completion();
  if (named("text")) return document();

  if (has("messages")) return chat();
  if (has("prompt") && has("completion")) return completion();
  if (has("source") && has("target")) refuse_pairs();
  if (has("text") && has("label")) refuse_labels();
  if (has("text")) return document();
  // Where a field is there but null, reading the record will say so.
  if (find_field(first, "messages")) return chat();
  if (find_field(first, "text")) return document();
  if (find_field(first, "prompt")) return completion();
  refuse(
      "a record needs the field text, or prompt and completion, or messages. {}. Name others with "
      "--fields, as in --fields text=NAME or --fields prompt=NAME,completion=NAME",
      list_fields(first));
}

void RecordFields::choose_for_text_to_text(const json& first) {
  const auto has = [&](const char* use) { return find_field(first, name_for(use)).has_value(); };
  const auto named = [&](const char* use) { return renamed_.contains(use); };
  const auto pair = [&] { choose(RecordKind::pair, {"source", "target"}); };
  const auto completion = [&] { choose(RecordKind::pair, {"prompt", "completion"}); };
  const auto document = [&] { choose(RecordKind::document, {"text"}); };
  if (named("source") || named("target")) return pair();
  if (named("prompt") || named("completion")) return completion();
  if (named("text") && !named("label")) return document();

  if (has("source") && has("target")) return pair();
  if (has("prompt") && (has("completion") || has("response"))) return completion();
  // Text with an answer beside it is more likely meant as a pair than as a document.
  for (const char* answer : {"label", "target", "summary"}) {
    if (!has("text") || !has(answer)) continue;
    refuse(
        "the record has the fields {0} and {1}. To learn one from the other, give --fields "
        "source={0},target={1}. To learn the text alone, give --fields text={0}",
        name_for("text"), name_for(answer));
  }
  if (has("text")) return document();
  refuse(
      "a record needs the fields source and target, or text. {}. Name others with --fields, as in "
      "--fields source=NAME,target=NAME",
      list_fields(first));
}

void RecordFields::choose_for_classifying(const json& first, bool needs_label) {
  choose(RecordKind::labelled, {"text", "text_pair"});
  if (needs_label) uses_.emplace_back("label");
  needs_second_text_ = find(first, "text_pair") != nullptr;
  if (find_field(first, name_for("text")) && (!needs_label || find_field(first, name_for("label"))))
    return;
  refuse(
      "a record needs the field{}, and perhaps text_pair. {}. Name others with --fields, as in "
      "--fields text=NAME,label=NAME",
      needs_label ? "s text and label" : " text", list_fields(first));
}

std::string RecordFields::name_for(const std::string& use) const {
  return renamed_.contains(use) ? renamed_.at(use) : use;
}

std::string RecordFields::description() const {
  Names pairs;
  for (const std::string& use : uses_) pairs.push_back(use + "=" + name_for(use));
  return fmt::format("{} {} {} {}", join(pairs), join(names_), name_for("role"),
                     name_for("content"));
}

// Null stands for a field that is missing, as it does in tables.
const json* RecordFields::find(const json& record, const std::string& use) const {
  const std::optional<std::string> name = find_field(record, name_for(use));
  if (name && !record.at(*name).is_null()) return &record.at(*name);
  return use == "completion" && !renamed_.contains(use) ? find(record, "response") : nullptr;
}

const json& RecordFields::require(const json& record, const std::string& use) const {
  if (const json* value = find(record, use)) return *value;
  const bool is_response =
      use == "completion" && !find_field(record, name_for(use)) && find_field(record, "response");
  const std::string name = is_response ? "response" : name_for(use);
  if (find_field(record, name)) refuse("the field '{}' is null", name);
  refuse("the {} has no field '{}'. {}", is_part_of_message(use) ? "message" : "record", name,
         list_fields(record));
}

std::string RecordFields::text_of(const json& record, const std::string& use) const {
  const json& value = require(record, use);
  if (!value.is_string())
    refuse("the field '{}' is {}, and must be text", name_for(use), type_with_article(value));
  return value.get<std::string>();
}

// A text, or OpenAI's list of parts.
std::string RecordFields::content_of(const json& message) const {
  const json& parts = require(message, "content");
  if (!parts.is_array()) return text_of(message, "content");
  std::string content;
  for (const json& part : parts) {
    if (!part.contains("text") || !part.at("text").is_string())
      refuse("a part of its content is not text");
    content += part.at("text").get<std::string>();
  }
  return content;
}

std::vector<Message> RecordFields::messages_of(const json& record, const std::string& use) const {
  const json& field = require(record, use);
  const json cell = field.is_string() ? list_in_cell(field, name_for(use)) : json();
  const json& list = field.is_string() ? cell : field;
  if (!list.is_array() || list.empty()) {
    refuse("the field '{}' is {}, and must be a list of messages with a role and content",
           name_for(use), list.is_array() ? "empty" : type_with_article(list));
  }
  std::vector<Message> messages;
  for (const json& entry : list) {
    try {
      if (!entry.is_object())
        refuse("it is {}, and must have a role and content", type_with_article(entry));
      if (const json* calls = find(entry, "tool_calls"); calls != nullptr && !calls->empty())
        refuse("it has tool_calls, which weft cannot write in a chat format");
      Message message{text_of(entry, "role"), content_of(entry)};
      if (const json* weight = find(entry, "weight")) {
        if (*weight != 0 && *weight != 1) refuse("its weight must be 0 or 1");
        message.learned = *weight == 1;
      }
      // ShareGPT's words.
      if (message.role == "human") message.role = "user";
      if (message.role == "gpt") message.role = "assistant";
      messages.push_back(std::move(message));
    } catch (const InputError& error) {
      refuse("message {}: {}", messages.size() + 1, error.what());
    }
  }
  return messages;
}

Passage RecordFields::labelled_passage(const json& record) const {
  Passage passage{.prompt = text_of(record, "text"),
                  .has_text = needs_second_text_ || find(record, "text_pair") != nullptr};
  if (passage.has_text) passage.text = text_of(record, "text_pair");
  if (uses_.back() == "label")
    passage.label = label_in(require(record, "label"), name_for("label"));
  return passage;
}

Passage RecordFields::passage_of(const json& record) const {
  if (kind_ == RecordKind::labelled) return labelled_passage(record);
  if (kind_ == RecordKind::document) return {.text = text_of(record, "text")};
  if (kind_ != RecordKind::chat)
    return {.prompt = text_of(record, uses_[0]), .text = text_of(record, uses_[1])};
  if (uses_.size() == 1) return {.messages = messages_of(record, "messages")};
  std::vector<Message> messages = messages_of(record, "prompt");
  for (Message& message : messages) message.learned = false;
  for (Message& message : messages_of(record, "completion")) messages.push_back(std::move(message));
  return {.messages = std::move(messages)};
}

}  // namespace weft
