// Turns the text of a record into tokens.
#pragma once

#include "runtime/data/dataset.h"
#include "runtime/data/records/record_fields.h"

namespace weft {

// A token with one more bit. In a completion or a chat that marks the targets, and in a document
// its first token.
struct MarkedToken {
  static MarkedToken of(int32_t id, bool marked) {
    return {2 * static_cast<uint32_t>(id) + (marked ? 1 : 0)};
  }
  int32_t id() const { return static_cast<int32_t>(bits / 2); }
  bool marked() const { return bits % 2 != 0; }

  uint32_t bits = 0;
};

// The bare tokens of a source and its target, or of one or two texts to classify. They are framed
// and cut when they are read. As a record, each follows a token 0, which is marked for the second.
struct TwoTexts {
  static TwoTexts of(std::span<const MarkedToken> record);

  std::vector<int32_t> first;
  std::optional<std::vector<int32_t>> second;
};

// Safe to use from several threads.
class RecordEncoder {
 public:
  // Refuses a request that lacks what such records need: a tokenizer, an EOS or a chat format.
  RecordEncoder(RecordKind kind, const DataRequest& request);

  // Never empty, and not cut to any length.
  std::vector<MarkedToken> encode(const Passage& passage) const;
  // For TwoTexts. A source or a target always ends with a special token: EOS, failing any other.
  Tokenizer::Row frame(const std::vector<int32_t>& first,
                       const std::optional<std::vector<int32_t>>& second, int64_t limit) const;
  std::string text_of(std::span<const int32_t> ids) const;

  int64_t vocabulary() const { return vocabulary_; }
  const std::optional<ChatFormat>& chat() const { return chat_; }  // Only for chats.
  // It differs wherever encode() would.
  uint64_t fingerprint() const { return fingerprint_; }
  // "with the end token 2", for the notes of the run.
  std::string description() const;

 private:
  bool needs_end() const;
  void check_token(int32_t id) const;
  std::vector<int32_t> ids_of(std::string_view text, bool framed) const;

  RecordKind kind_;
  int64_t vocabulary_;
  std::optional<Tokenizer> tokenizer_;  // Without one, the tokens are bytes.
  std::optional<ChatFormat> chat_;
  std::optional<int32_t> end_;  // If it adds one.
  uint64_t fingerprint_ = 0;
};

// The model's EOS. Bytes end with 0 unless the model says otherwise.
std::optional<int32_t> end_token_of(const DataRequest& request, bool reads_bytes);

}  // namespace weft
