#include "runtime/data/tokenizers/tokenizer.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "layouts/messages.h"
#include "runtime/data/tokenizers/added_tokens.h"
#include "runtime/data/tokenizers/framing.h"
#include "runtime/data/tokenizers/sections.h"
#include "runtime/data/tokenizers/subwords.h"
#include "runtime/data/tokenizers/tokenizer_files.h"
#include "runtime/data/tokenizers/unicode.h"
#include "runtime/files/files.h"
#include "runtime/files/hub_cache.h"

namespace weft {

struct Tokenizer::Parts {
  Parts(const nlohmann::json& file, const std::string& name) {
    const nlohmann::json& model = file.at("model");
    // Old files do not name their model.
    const char* guess = model.contains("merges")                     ? "BPE"
                        : model.contains("unk_id")                   ? "Unigram"
                        : model.contains("max_input_chars_per_word") ? "WordPiece"
                                                                     : "unnamed";
    const auto type = field_or<std::string>(model, "type", guess);
    if (type != "BPE" && type != "WordPiece" && type != "Unigram")
      refuse_tokenizer(name, "model", type);
    Vocabulary vocabulary;
    const nlohmann::json& listed = model.at("vocab");
    vocabulary.reserve(listed.size());
    const auto take = [&](const std::string& token, const nlohmann::json& id) {
      add(vocabulary[token] = checked_token_id(id, name), {token});
    };
    if (type == "Unigram") {  // Its tokens stand in the order of their ids, each with its score.
      for (size_t id = 0; id < listed.size(); ++id) take(listed.at(id).at(0), id);
    } else {
      for (const auto& [token, id] : listed.items()) take(token, id);
    }
    subwords = type == "BPE"       ? make_bpe(vocabulary, file, name)
               : type == "Unigram" ? make_unigram(vocabulary, file, name)
                                   : make_word_piece(std::move(vocabulary), file, name);
    for (const nlohmann::json& entry : section_of(file, "added_tokens")) {
      AddedToken token{entry.at("content"), checked_token_id(entry.at("id"), name),
                       field_or(entry, "single_word", false), field_or(entry, "lstrip", false),
                       field_or(entry, "rstrip", false)};
      const bool is_special = field_or(entry, "special", false);
      add(token.id, {token.text, true, is_special});
      const bool normalized = field_or(entry, "normalized", !is_special);
      if (normalized) token.text = subwords->normalize(token.text);
      (normalized ? added_after : added_before).add(std::move(token));
    }
    framing = read_framing(section_of(file, "post_processor"), name);
  }

  void add(int32_t id, VocabularyEntry token) {
    if (id >= tokens.size()) tokens.resize(id + 1);
    if (token.text == "[CLS]") special.cls = id;
    if (token.text == "[SEP]") special.sep = id;
    if (token.text == "[MASK]") special.mask = id;
    tokens[id] = std::move(token);
  }

  std::vector<VocabularyEntry> tokens;  // By id.
  SpecialTokens special;
  std::unique_ptr<Subwords> subwords;
  AddedTokens added_before;  // Found in the text as it is.
  AddedTokens added_after;   // Found in the normalized text.
  TokenFraming framing;
};

Tokenizer Tokenizer::load(const std::filesystem::path& path) {
  const std::filesystem::path file = tokenizer_file(snapshot_in(path));
  try {
    return Tokenizer(std::make_shared<const Parts>(read_tokenizer_files(file), file.string()));
  } catch (const nlohmann::json::exception& error) {
    const std::string_view why = error.what();
    refuse("{} is not a tokenizer as Hugging Face writes it: {}", file.string(),
           printable(why.substr(why.find(' ') + 1), 200));
  }
}

std::vector<int32_t> Tokenizer::encode(std::string_view text) const {
  if (const size_t valid = valid_utf8_prefix(text); valid < text.size())
    refuse("the text is not valid UTF-8 at byte {}", valid);
  std::vector<int32_t> ids;
  parts_->added_before.split(text, ids, [&](std::string_view raw) {
    const std::string normalized = parts_->subwords->normalize(raw);
    parts_->added_after.split(normalized, ids, [&](std::string_view plain) {
      const bool at_start = raw.data() == text.data() && plain.data() == normalized.data();
      parts_->subwords->encode(plain, at_start, ids);
    });
  });
  return ids;
}

std::vector<int32_t> Tokenizer::encode_framed(std::string_view text) const {
  return frame(encode(text), std::nullopt, INT64_MAX).ids;
}

Tokenizer::Row Tokenizer::frame(std::span<const int32_t> first,
                                std::optional<std::span<const int32_t>> second,
                                int64_t limit) const {
  return parts_->framing.frame(first, second, limit);
}

std::string Tokenizer::decode(std::span<const int32_t> ids) const {
  std::vector<const VocabularyEntry*> tokens;
  for (const int32_t id : ids) {
    if (id >= 0 && id < size() && !parts_->tokens[id].text.empty())
      tokens.push_back(&parts_->tokens[id]);
  }
  return parts_->subwords->decode(tokens);
}

int64_t Tokenizer::size() const { return std::ssize(parts_->tokens); }

int64_t Tokenizer::size_without_added() const {
  return std::ranges::count_if(parts_->tokens, [](const auto& token) { return !token.added; });
}

std::optional<int32_t> Tokenizer::id_of(std::string_view token) const {
  for (int32_t id = 0; id < size() && !token.empty(); ++id) {
    if (parts_->tokens[id].text == token) return id;
  }
  return std::nullopt;
}

bool Tokenizer::is_special(int32_t id) const {
  return id >= 0 && id < size() && parts_->tokens[id].special;
}

const SpecialTokens& Tokenizer::special() const { return parts_->special; }

std::optional<Tokenizer> tokenizer_for(const std::string& path, int64_t vocabulary) {
  if (path.empty()) return std::nullopt;
  Tokenizer tokenizer = Tokenizer::load(path);
  if (vocabulary == kByteVocabulary && tokenizer.size_without_added() > vocabulary)
    return std::nullopt;
  return tokenizer;
}

}  // namespace weft
