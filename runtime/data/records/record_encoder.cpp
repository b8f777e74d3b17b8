#include "runtime/data/records/record_encoder.h"

#include "layouts/messages.h"
#include "runtime/data/tokenizers/framing.h"
#include "runtime/data/tokenizers/tokenizer.h"
#include "runtime/data/tokenizers/tokenizer_files.h"
#include "runtime/data/tokenizers/unicode.h"
#include "runtime/files/files.h"
#include "runtime/files/hub_cache.h"
#include "runtime/files/json.h"

namespace weft {
namespace {

// Of the tokenizer's file, and of those beside it that may be read with it.
uint64_t hash_tokenizer_files(const std::string& path) {
  const std::filesystem::path file = tokenizer_file(snapshot_in(path));
  uint64_t hash = hash_bytes(read_whole_file(file, kMaxJsonBytes));
  for (const char* name :
       {"merges.txt", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json"}) {
    if (std::error_code absent; std::filesystem::exists(file.parent_path() / name, absent))
      hash = hash_bytes(read_whole_file(file.parent_path() / name, kMaxJsonBytes), hash);
  }
  return hash;
}

}  // namespace

TwoTexts TwoTexts::of(std::span<const MarkedToken> record) {
  TwoTexts texts;
  std::vector<int32_t>* text = &texts.first;
  for (const MarkedToken& token : record.subspan(1)) {
    if (token.marked()) {
      text = &texts.second.emplace();
    } else {
      text->push_back(token.id());
    }
  }
  return texts;
}

std::optional<int32_t> end_token_of(const DataRequest& request, bool reads_bytes) {
  const std::optional<int32_t> named = request.end_token ? request.end_token() : std::nullopt;
  return reads_bytes ? named.value_or(0) : named;
}

RecordEncoder::RecordEncoder(RecordKind kind, const DataRequest& request)
    : kind_(kind),
      vocabulary_(request.sizes.count("vocab")),
      tokenizer_(tokenizer_for(request.tokenizer, vocabulary_)) {
  // Weights that have learned bytes in spite of their tokenizer go on with bytes.
  if (!tokenizer_ && !request.tokenizer.empty() && request.needs_train &&
      request.former.fingerprint == 0) {
    refuse("{} does not fit a vocabulary of 256, which is for bytes. Give --set vocab={}",
           request.tokenizer, Tokenizer::load(request.tokenizer).size());
  }
  if (!tokenizer_ && kind == RecordKind::chat) {
    refuse(
        "{} holds chats, which need a tokenizer with a chat format, and a vocabulary that holds "
        "it. Give --tokenizer or --init the folder of a chat model",
        request.path);
  }
  if (!tokenizer_ && vocabulary_ != kByteVocabulary) {
    refuse(
        "{} holds records of text, and a vocabulary of {} needs a tokenizer. Give --tokenizer or "
        "--init a folder with tokenizer.json, or read them as bytes with --set vocab=256",
        request.path, vocabulary_);
  }
  if (kind == RecordKind::chat) {
    chat_ = ChatFormat::load(request.tokenizer, *tokenizer_);
  } else if (needs_end()) {
    end_ = end_token_of(request, !tokenizer_);
  }
  if (needs_end() && !end_) {
    refuse(
        "each record of {} ends with EOS, but neither the model nor {} has one within the "
        "vocabulary of {}. Give an eos_token_id in config.json, or an eos_token in "
        "tokenizer_config.json",
        request.path, request.tokenizer, vocabulary_);
  }
  fingerprint_ = hash_bytes(fmt::format("{} {} {} {}", static_cast<int>(kind), vocabulary_,
                                        end_.value_or(0), chat_ ? chat_->fingerprint() : 0),
                            tokenizer_ ? hash_tokenizer_files(request.tokenizer) : 0);
}

bool RecordEncoder::needs_end() const {
  if (kind_ != RecordKind::pair) return kind_ != RecordKind::chat && kind_ != RecordKind::labelled;
  constexpr int32_t kText[] = {-1};
  return !tokenizer_ || tokenizer_->frame(kText, std::nullopt, INT64_MAX).ids.back() == kText[0];
}

std::string RecordEncoder::description() const {
  if (chat_) return fmt::format("in the chat format {}", chat_->name());
  if (!end_) return tokenizer_ ? "with the tokenizer's special tokens" : "as bytes";
  return fmt::format("{}with the end token {}", tokenizer_ ? "" : "as bytes ", *end_);
}

std::vector<int32_t> RecordEncoder::ids_of(std::string_view text, bool framed) const {
  if (!tokenizer_) {
    const auto* bytes = reinterpret_cast<const uint8_t*>(text.data());
    return {bytes, bytes + text.size()};
  }
  if (valid_utf8_prefix(text) < text.size())
    refuse("the text is not valid UTF-8. Save the file as UTF-8");
  return framed ? tokenizer_->encode_framed(text) : tokenizer_->encode(text);
}

void RecordEncoder::check_token(int32_t id) const {
  if (id < vocabulary_) return;
  refuse(
      "token {} is outside the model's vocabulary of {}. Use the model's own tokenizer, or a "
      "larger --set vocab=N",
      id, vocabulary_);
}

std::vector<MarkedToken> RecordEncoder::encode(const Passage& passage) const {
  std::vector<MarkedToken> tokens;
  const auto add = [&](int32_t id, bool marked) {
    check_token(id);
    tokens.push_back(MarkedToken::of(id, marked));
  };
  if (kind_ == RecordKind::chat) {
    const ChatTokens chat = chat_->encode(passage.messages, /*add_generation_prompt=*/false);
    for (size_t i = 0; i < chat.ids.size(); ++i) add(chat.ids[i], chat.targets[i]);
  } else if (kind_ == RecordKind::completion) {
    for (const int32_t id : ids_of(passage.prompt, /*framed=*/true)) add(id, false);
    for (const int32_t id : ids_of(passage.text, /*framed=*/false)) add(id, true);
    add(end_.value_or(0), true);
  } else if (kind_ == RecordKind::document) {
    for (const int32_t id : ids_of(passage.text, /*framed=*/true)) add(id, tokens.empty());
    add(end_.value_or(0), tokens.empty());
  } else {
    add(0, false);
    for (const int32_t id : ids_of(passage.prompt, /*framed=*/false)) add(id, false);
    if (passage.has_text) add(0, true);
    for (const int32_t id : ids_of(passage.text, /*framed=*/false)) add(id, false);
  }
  return tokens;
}

Tokenizer::Row RecordEncoder::frame(const std::vector<int32_t>& first,
                                    const std::optional<std::vector<int32_t>>& second,
                                    int64_t limit) const {
  // Bytes to classify stand between ASCII's "start of text" and "end of text".
  const TokenFraming of_bytes = kind_ == RecordKind::labelled ? bert_framing(2, 3) : TokenFraming();
  const int64_t room = limit - (end_ ? 1 : 0);
  Tokenizer::Row row =
      tokenizer_ ? tokenizer_->frame(first, second, room) : of_bytes.frame(first, second, room);
  if (end_) row.ids.push_back(*end_), row.segments.push_back(0);
  for (const int32_t id : row.ids) check_token(id);
  return row;
}

std::string RecordEncoder::text_of(std::span<const int32_t> ids) const {
  return tokenizer_ ? tokenizer_->decode(ids) : as_valid_utf8({ids.begin(), ids.end()});
}

}  // namespace weft
