// BERT's tokenizer (Devlin and others, 2019): clean the text, split it at spaces and punctuation,
// then take the longest known piece of each word again and again.
#include <utf8proc.h>

#include <algorithm>

#include "layouts/messages.h"
#include "runtime/data/tokenizers/sections.h"
#include "runtime/data/tokenizers/subwords.h"
#include "runtime/data/tokenizers/unicode.h"
#include "runtime/files/files.h"

namespace weft {
namespace {

constexpr int64_t kMaxWordCharacters = 10'000;

struct WordPieceOptions {
  std::string unknown;
  std::string continuation;
  int64_t max_word_characters = 0;
  bool clean_text = false;
  bool separate_chinese = false;
  bool strip_accents = false;
  bool lower_case = false;
};

void require_type(const nlohmann::json& file, const char* key, std::string_view wanted,
                  const std::string& name) {
  const std::string type = step_type(section_of(file, key));
  if (type != wanted) refuse_tokenizer(name, key, type);
}

WordPieceOptions word_piece_options(const nlohmann::json& file, const std::string& name) {
  const nlohmann::json& model = file.at("model");
  const nlohmann::json& normalizer = section_of(file, "normalizer");
  const bool normalizes = !normalizer.is_null();
  if (normalizes) require_type(file, "normalizer", "BertNormalizer", name);
  require_type(file, "pre_tokenizer", "BertPreTokenizer", name);
  const bool lower = field_or(normalizer, "lowercase", normalizes);
  const double longest = field_or(model, "max_input_chars_per_word", 100.0);
  return {.unknown = field_or<std::string>(model, "unk_token", "[UNK]"),
          .continuation = field_or<std::string>(model, "continuing_subword_prefix", "##"),
          .max_word_characters =
              static_cast<int64_t>(std::clamp<double>(longest, 0, kMaxWordCharacters)),
          .clean_text = field_or(normalizer, "clean_text", normalizes),
          .separate_chinese = field_or(normalizer, "handle_chinese_chars", normalizes),
          .strip_accents = field_or(normalizer, "strip_accents", lower),
          .lower_case = lower};
}

utf8proc_category_t category_of(char32_t c) { return utf8proc_category(static_cast<int32_t>(c)); }

bool is_control(char32_t c) {
  if (c == '\t' || c == '\n' || c == '\r') return false;
  return c == 0xFFFD ||
         (category_of(c) >= UTF8PROC_CATEGORY_CC && category_of(c) <= UTF8PROC_CATEGORY_CO);
}

bool is_punctuation(char32_t c) {
  if (c < 0x80)
    return (c > ' ' && c < '0') || (c > '9' && c < 'A') || (c > 'Z' && c < 'a') ||
           (c > 'z' && c < 0x7F);
  return category_of(c) >= UTF8PROC_CATEGORY_PC && category_of(c) <= UTF8PROC_CATEGORY_PO;
}

// The blocks of CJK ideographs as Hugging Face has them; it starts extension E 256 places late.
bool is_chinese(char32_t c) {
  constexpr std::pair<char32_t, char32_t> kBlocks[] = {
      {0x3400, 0x4DBF},   {0x4E00, 0x9FFF},   {0xF900, 0xFAFF},  {0x20000, 0x2A6DF},
      {0x2A700, 0x2B81F}, {0x2B920, 0x2CEAF}, {0x2F800, 0x2FA1F}};
  return std::any_of(std::begin(kBlocks), std::end(kBlocks),
                     [&](const auto& block) { return c >= block.first && c <= block.second; });
}

class WordPiece : public Subwords {
 public:
  WordPiece(Vocabulary vocabulary, WordPieceOptions options, const std::string& name)
      : vocabulary_(std::move(vocabulary)), options_(std::move(options)) {
    if (!vocabulary_.contains(options_.unknown))
      refuse("{}: the unknown token '{}' is not in the vocabulary", name,
             printable(options_.unknown));
    for (const auto& token : vocabulary_) longest_ = std::max(longest_, token.first.size());
  }

  std::string normalize(std::string_view text) const override {
    std::string out;
    while (!text.empty()) {
      const char32_t c = take_character(text);
      if (options_.clean_text && is_control(c)) continue;
      const bool alone = options_.separate_chinese && is_chinese(c);
      if (alone) out += ' ';
      append_folded(options_.clean_text && is_white_space(c) ? U' ' : c, out);
      if (alone) out += ' ';
    }
    return out;
  }

  void encode(std::string_view text, bool /*at_start*/, std::vector<int32_t>& ids) const override {
    const char* start = text.data();
    int64_t characters = 0;
    while (!text.empty()) {
      const char* before = text.data();
      const char32_t c = take_character(text);
      if (!is_white_space(c) && !is_punctuation(c)) {
        ++characters;
        continue;
      }
      encode_word({start, before}, std::exchange(characters, 0), ids);
      if (is_punctuation(c)) encode_word({before, text.data()}, 1, ids);
      start = text.data();
    }
    encode_word({start, text.data()}, characters, ids);
  }

  std::string decode(std::span<const VocabularyEntry* const> tokens) const override {
    std::string text;
    for (const VocabularyEntry* token : tokens) {
      const bool continues = !text.empty() && token->text.starts_with(options_.continuation);
      const bool closes = token->text.find_first_of(".,?!") == 0;
      if (!text.empty() && !continues && !closes) text += ' ';
      text.append(token->text, continues ? options_.continuation.size() : 0);
    }
    return text;
  }

 private:
  void append_folded(char32_t c, std::string& out) const {
    int32_t parts[8] = {static_cast<int32_t>(c)};
    int64_t count = 1;
    if (options_.strip_accents && c >= 0x80) {
      int boundary = 0;
      count = std::clamp<int64_t>(
          utf8proc_decompose_char(parts[0], parts, 8, UTF8PROC_DECOMPOSE, &boundary), 1, 8);
    }
    for (int64_t i = 0; i < count; ++i) {
      if (options_.strip_accents && category_of(parts[i]) == UTF8PROC_CATEGORY_MN) continue;
      append_utf8(options_.lower_case ? utf8proc_tolower(parts[i]) : parts[i], out);
      // The one capital whose lower case is two characters.
      if (options_.lower_case && parts[i] == 0x130) append_utf8(0x307, out);
    }
  }

  void encode_word(std::string_view word, int64_t characters, std::vector<int32_t>& ids) const {
    const size_t before = ids.size();
    bool known = characters <= options_.max_word_characters;
    while (known && !word.empty()) {
      std::string piece = ids.size() > before ? options_.continuation : "";
      size_t length = std::min(word.size(), longest_);
      auto found = vocabulary_.find(piece.append(word, 0, length));
      for (; found == vocabulary_.end() && length > 1; found = vocabulary_.find(piece))
        piece.pop_back(), --length;
      known = found != vocabulary_.end() && length > 0;
      if (known) ids.push_back(found->second);
      word.remove_prefix(length);
    }
    if (known) return;
    ids.resize(before);
    ids.push_back(vocabulary_.at(options_.unknown));
  }

  Vocabulary vocabulary_;
  WordPieceOptions options_;
  size_t longest_ = 0;
};

}  // namespace

std::unique_ptr<Subwords> make_word_piece(Vocabulary vocabulary, const nlohmann::json& file,
                                          const std::string& name) {
  return std::make_unique<WordPiece>(std::move(vocabulary), word_piece_options(file, name), name);
}

}  // namespace weft
