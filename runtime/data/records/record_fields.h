// What a record means to a model. The task and the record's fields say what kind it is, and
// --fields says what they are called.
#pragma once

#include <map>

#include "runtime/data/records/record_reader.h"
#include "runtime/data/tokenizers/chat.h"

namespace weft {

enum class RecordKind : uint8_t { document, completion, chat, pair, labelled };

// The task that reads the records. `predict` classifies texts without their labels.
enum class RecordUse : uint8_t { next_token, text_to_text, classify, predict_class };

// The text of one record. It has the members that its kind uses.
struct Passage {
  std::string prompt;  // Also a source, or the text to classify.
  std::string text;    // The document, the completion, a target, or the second text to classify.
  std::vector<Message> messages;
  bool has_text = true;
  std::string label = {};
};

// As --fields gives them: {"text", "body"}.
using FieldNames = std::map<std::string, std::string>;

// Refusals here do not say where the record is. The caller adds that.
class RecordFields {
 public:
  // Decides by the `first` record of the data. Of `given`, it takes the names that the record has.
  RecordFields(const nlohmann::json& first, const FieldNames& given, RecordUse task);

  // All names that may stand in a table's header.
  static Names possible_names(const FieldNames& given);

  RecordKind kind() const { return kind_; }
  // The fields that are read, as the first record spells them.
  const Names& names() const { return names_; }
  // Those and their uses. It differs wherever passage_of() would.
  std::string description() const;

  Passage passage_of(const nlohmann::json& record) const;

 private:
  // Each sets the kind and the uses.
  void choose_for_next_token(const nlohmann::json& first);
  void choose_for_text_to_text(const nlohmann::json& first);
  void choose_for_classifying(const nlohmann::json& first, bool needs_label);
  void choose(RecordKind kind, Names uses);
  Passage labelled_passage(const nlohmann::json& record) const;
  const nlohmann::json* find(const nlohmann::json& record, const std::string& use) const;
  const nlohmann::json& require(const nlohmann::json& record, const std::string& use) const;
  std::string text_of(const nlohmann::json& record, const std::string& use) const;
  std::string content_of(const nlohmann::json& message) const;
  std::vector<Message> messages_of(const nlohmann::json& record, const std::string& use) const;
  std::string name_for(const std::string& use) const;

  FieldNames renamed_;
  RecordKind kind_ = RecordKind::document;
  Names uses_;  // Such as "prompt" and "completion", which may also be the two halves of a chat.
  Names names_;
  bool needs_second_text_ = false;
};

// The record's own spelling of a field's name, if it has that field.
std::optional<std::string> find_field(const nlohmann::json& record, const std::string& name);

// "Its fields are: id, body."
std::string list_fields(const nlohmann::json& record);

// Whether --fields uses that word for a part of each message, and not of the record.
inline bool is_part_of_message(std::string_view use) { return use == "role" || use == "content"; }

}  // namespace weft
