#include "runtime/data/tokenizers/tokenizer.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "layouts/messages.h"
#include "runtime/data/tokenizers/added_tokens.h"
#include "runtime/data/tokenizers/subwords.h"
#include "runtime/data/tokenizers/tokenizer_files.h"
#include "runtime/data/tokenizers/unicode.h"
#include "runtime/files/files.h"
#include "runtime/files/hub_cache.h"

namespace weft {
namespace {

using nlohmann::json;

constexpr int64_t kMaxId = 4'000'000;
constexpr int64_t kMaxWordCharacters = 10'000;

// Takes null as absent, as the files do.
template <class T>
T field(const json& object, const char* key, T otherwise) {
  const auto found = object.find(key);
  return found == object.end() || found->is_null() ? otherwise : found->get<T>();
}

const json& section(const json& file, const char* key) {
  static const json kAbsent;
  return file.contains(key) ? file.at(key) : kAbsent;
}

int32_t checked_id(const json& id, const std::string& name) {
  if (!id.is_number_unsigned() || id.get<uint64_t>() >= kMaxId) {
    refuse("{} has the token id {}, but ids go from 0 to {}", name, printable(id.dump()),
           format_count(kMaxId - 1));
  }
  return id.get<int32_t>();
}

[[noreturn]] void refuse_kind(const std::string& name, std::string_view what,
                              std::string_view value) {
  refuse("{}: the {} '{}' is not supported. weft reads GPT-2's byte-level BPE and BERT's WordPiece",
         name, what, printable(value));
}

void require_type(const json& file, const char* key, std::string_view wanted,
                  const std::string& name) {
  const auto type = field<std::string>(section(file, key), "type", "none");
  if (type != wanted) refuse_kind(name, key, type);
}

BpeOptions bpe_options(const json& file, const std::string& name) {
  const json& model = file.at("model");
  require_type(file, "normalizer", "none", name);
  require_type(file, "pre_tokenizer", "ByteLevel", name);
  if (!field(file.at("pre_tokenizer"), "use_regex", true))
    refuse_kind(name, "option", "use_regex: false");
  for (const char* key : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    if (!field<std::string>(model, key, "").empty()) refuse_kind(name, "option", key);
  }
  for (const char* key : {"byte_fallback", "ignore_merges"}) {
    if (field(model, key, false)) refuse_kind(name, "option", key);
  }
  if (field(model, "dropout", 0.0) != 0) refuse_kind(name, "option", "dropout");
  BpeOptions options{.add_prefix_space =
                         field(file.at("pre_tokenizer"), "add_prefix_space", false)};
  for (const json& merge : model.at("merges")) {
    if (merge.is_array()) {
      options.merges.emplace_back(merge.at(0), merge.at(1));
      continue;
    }
    const auto& text = merge.get_ref<const std::string&>();
    const size_t space = text.find(' ');
    if (space == std::string::npos)
      refuse("{}: the merge '{}' is not two tokens", name, printable(text));
    if (!text.starts_with("#version"))
      options.merges.emplace_back(text.substr(0, space), text.substr(space + 1));
  }
  return options;
}

WordPieceOptions word_piece_options(const json& file, const std::string& name) {
  const json& model = file.at("model");
  const json& normalizer = section(file, "normalizer");
  const bool normalizes = !normalizer.is_null();
  if (normalizes) require_type(file, "normalizer", "BertNormalizer", name);
  require_type(file, "pre_tokenizer", "BertPreTokenizer", name);
  const bool lower = field(normalizer, "lowercase", normalizes);
  const double longest = field(model, "max_input_chars_per_word", 100.0);
  return {.unknown = field<std::string>(model, "unk_token", "[UNK]"),
          .continuation = field<std::string>(model, "continuing_subword_prefix", "##"),
          .max_word_characters =
              static_cast<int64_t>(std::clamp<double>(longest, 0, kMaxWordCharacters)),
          .clean_text = field(normalizer, "clean_text", normalizes),
          .separate_chinese = field(normalizer, "handle_chinese_chars", normalizes),
          .strip_accents = field(normalizer, "strip_accents", lower),
          .lower_case = lower};
}

}  // namespace

struct Tokenizer::Parts {
  Parts(const json& file, const std::string& name) {
    const json& model = file.at("model");
    // Old files do not name their model.
    const auto type = field<std::string>(model, "type",
                                         model.contains("merges")                     ? "BPE"
                                         : model.contains("max_input_chars_per_word") ? "WordPiece"
                                                                                      : "unnamed");
    if (type != "BPE" && type != "WordPiece") refuse_kind(name, "model", type);
    Vocabulary vocabulary;
    vocabulary.reserve(model.at("vocab").size());
    for (const auto& [token, id] : model.at("vocab").items())
      add(token, vocabulary[token] = checked_id(id, name), false);
    subwords = type == "BPE"
                   ? make_bpe(vocabulary, bpe_options(file, name), name)
                   : make_word_piece(std::move(vocabulary), word_piece_options(file, name), name);
    for (const json& entry : section(file, "added_tokens")) {
      AddedToken token{entry.at("content"), checked_id(entry.at("id"), name),
                       field(entry, "single_word", false), field(entry, "lstrip", false),
                       field(entry, "rstrip", false)};
      add(token.text, token.id, true);
      const bool normalized = field(entry, "normalized", !field(entry, "special", false));
      if (normalized) token.text = subwords->normalize(token.text);
      (normalized ? added_after : added_before).add(std::move(token));
    }
  }

  void add(const std::string& token, int32_t id, bool added) {
    if (id >= tokens.size()) tokens.resize(id + 1);
    tokens[id] = {token, added};
    if (token == "[CLS]") special.cls = id;
    if (token == "[SEP]") special.sep = id;
    if (token == "[MASK]") special.mask = id;
  }

  std::vector<std::pair<std::string, bool>> tokens;  // By id, with whether it is an added one.
  SpecialTokens special;
  std::unique_ptr<Subwords> subwords;
  AddedTokens added_before;  // Found in the text as it is.
  AddedTokens added_after;   // Found in the normalized text.
};

Tokenizer Tokenizer::load(const std::filesystem::path& path) {
  const std::filesystem::path file = tokenizer_file(snapshot_in(path));
  try {
    return Tokenizer(std::make_shared<const Parts>(read_tokenizer_files(file), file.string()));
  } catch (const json::exception& error) {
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
    parts_->added_after.split(parts_->subwords->normalize(raw), ids, [&](std::string_view plain) {
      parts_->subwords->encode(plain, ids);
    });
  });
  return ids;
}

std::string Tokenizer::decode(std::span<const int32_t> ids) const {
  std::string text;
  for (const int32_t id : ids) {
    if (id >= 0 && id < size())
      parts_->subwords->decode(parts_->tokens[id].first, parts_->tokens[id].second, text);
  }
  return text;
}

int64_t Tokenizer::size() const { return std::ssize(parts_->tokens); }

int64_t Tokenizer::size_without_added() const {
  return std::ranges::count_if(parts_->tokens, [](const auto& token) { return !token.second; });
}

std::optional<int32_t> Tokenizer::id_of(std::string_view token) const {
  for (int32_t id = 0; id < size() && !token.empty(); ++id) {
    if (parts_->tokens[id].first == token) return id;
  }
  return std::nullopt;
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
