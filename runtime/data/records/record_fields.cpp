#include "runtime/data/records/record_fields.h"

#include <algorithm>

#include "layouts/messages.h"
#include "runtime/files/files.h"
#include "runtime/files/json.h"

namespace weft {
namespace {

using nlohmann::json;

Names uses_in(RecordKind kind) {
  if (kind == RecordKind::completion) return {"prompt", "completion"};
  return {kind == RecordKind::chat ? "messages" : "text"};
}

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
  Names names = {"text", "prompt", "completion", "response", "messages", "source", "target"};
  for (const auto& entry : given) names.push_back(entry.second);
  return names;
}

RecordFields::RecordFields(const json& first, const FieldNames& given) {
  for (const auto& [use, name] : given) {
    if (is_part_of_message(use) || find_field(first, name)) renamed_[use] = name;
  }
  kind_ = choose_kind(first);
  uses_ = uses_in(kind_);
  if (const json* prompt = find(first, "prompt");
      kind_ == RecordKind::completion && prompt != nullptr && prompt->is_array())
    kind_ = RecordKind::chat;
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

RecordKind RecordFields::choose_kind(const json& first) const {
  const auto has = [&](const char* use) { return find(first, use) != nullptr; };
  const auto named = [&](const char* use) { return renamed_.contains(use); };
  const auto refuse_labels = [&] {
    refuse(
        "records of text and label are for classifying texts, which weft cannot do yet. To learn "
        "the text alone, give --fields text={}",
        name_for("text"));
  };
  const auto refuse_pairs = [&] {
    refuse(
        "records of source and target are for encoder-decoder models, which weft does not have "
        "yet. To learn them as completions, give --fields prompt={},completion={}",
        name_for("source"), name_for("target"));
  };
  if (named("label") || named("text_pair")) refuse_labels();
  if (named("source") || named("target")) refuse_pairs();
  if (named("messages")) return RecordKind::chat;
  if (named("prompt") || named("completion")) return RecordKind::completion;
  if (named("text")) return RecordKind::document;

  if (has("messages")) return RecordKind::chat;
  if (has("prompt") && has("completion")) return RecordKind::completion;
  if (has("source") && has("target")) refuse_pairs();
  if (has("text") && has("label")) refuse_labels();
  if (has("text")) return RecordKind::document;
  // Where a field is there but null, reading the record will say so.
  if (find_field(first, "messages")) return RecordKind::chat;
  if (find_field(first, "text")) return RecordKind::document;
  if (find_field(first, "prompt")) return RecordKind::completion;
  refuse(
      "a record needs the field text, or prompt and completion, or messages. {}. Name others with "
      "--fields, as in --fields text=NAME or --fields prompt=NAME,completion=NAME",
      list_fields(first));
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

Passage RecordFields::passage_of(const json& record) const {
  if (kind_ == RecordKind::document) return {.text = text_of(record, "text")};
  if (kind_ == RecordKind::completion)
    return {.prompt = text_of(record, "prompt"), .text = text_of(record, "completion")};
  if (uses_.size() == 1) return {.messages = messages_of(record, "messages")};
  std::vector<Message> messages = messages_of(record, "prompt");
  for (Message& message : messages) message.learned = false;
  for (Message& message : messages_of(record, "completion")) messages.push_back(std::move(message));
  return {.messages = std::move(messages)};
}

}  // namespace weft
