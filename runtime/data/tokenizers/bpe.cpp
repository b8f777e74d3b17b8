// Tokenizers by byte-pair encoding: over bytes, as in GPT-2, Llama 3 and Qwen, or over characters,
// as in Llama 2 and Mistral. A text is normalized and cut into words. Each word starts as a token
// for each byte or character, and these are merged.
#include <algorithm>
#include <array>
#include <bitset>

#include "layouts/messages.h"
#include "runtime/data/tokenizers/byte_spelling.h"
#include "runtime/data/tokenizers/decoder.h"
#include "runtime/data/tokenizers/merges.h"
#include "runtime/data/tokenizers/normalizer.h"
#include "runtime/data/tokenizers/pre_tokenizer.h"
#include "runtime/data/tokenizers/sections.h"
#include "runtime/data/tokenizers/subwords.h"
#include "runtime/data/tokenizers/unicode.h"
#include "runtime/data/tokenizers/word_table.h"
#include "runtime/files/files.h"

namespace weft {
namespace {

// Files give a merge as ["a", "b"], and older ones as "a b".
std::pair<std::string, std::string> merged_pair(const nlohmann::json& merge,
                                                const std::string& name) {
  if (merge.is_array()) return {merge.at(0).get<std::string>(), merge.at(1).get<std::string>()};
  const auto& text = merge.get_ref<const std::string&>();
  const size_t space = text.find(' ');
  if (space == std::string::npos)
    refuse("{}: the merge '{}' is not two tokens", name, printable(text));
  return {text.substr(0, space), text.substr(space + 1)};
}

class Bpe : public Subwords {
 public:
  Bpe(const Vocabulary& vocabulary, const nlohmann::json& file, const std::string& name)
      : normalizer_(section_of(file, "normalizer"), name),
        words_(section_of(file, "pre_tokenizer"), name),
        decoder_(section_of(file, "decoder"), words_.byte_level(), name),
        merges_(file.at("model").at("merges").size()),
        whole_words_(vocabulary.size()),
        wide_characters_(words_.byte_level() ? 0 : vocabulary.size()) {
    const nlohmann::json& model = file.at("model");
    read_options(vocabulary, model, name);
    read_alphabet(vocabulary, field_or(model, "byte_fallback", false));
    read_merges(vocabulary, model.at("merges"), name);
    find_whole_words(vocabulary, field_or(model, "ignore_merges", false));
  }

  std::string normalize(std::string_view text) const override {
    return normalizer_.normalize(text);
  }

  void encode(std::string_view text, bool at_start, std::vector<int32_t>& ids) const override {
    words_.split(text, at_start, [&](std::string_view word) {
      // Llama 2 leaves a whole text as one word. It is much faster to merge it in parts.
      size_t start = 0;
      for (size_t at = 0; !joins_space_.all() && at != std::string_view::npos;) {
        at = word.find(kSpaceMark, at + 1);
        if (at == std::string_view::npos || joins_space_[static_cast<uint8_t>(word[at - 1])])
          continue;
        encode_word(word.substr(start, at - start), ids);
        start = at;
      }
      encode_word(word.substr(start), ids);
    });
  }

  std::string decode(std::span<const VocabularyEntry* const> tokens) const override {
    return decoder_.decode(tokens);
  }

 private:
  void read_options(const Vocabulary& vocabulary, const nlohmann::json& model,
                    const std::string& name) {
    for (const char* key : {"continuing_subword_prefix", "end_of_word_suffix"}) {
      if (!field_or<std::string>(model, key, "").empty()) refuse_tokenizer(name, "option", key);
    }
    if (field_or(model, "dropout", 0.0) != 0) refuse_tokenizer(name, "option", "dropout");
    if (words_.byte_level() && field_or(model, "byte_fallback", false))
      refuse_tokenizer(name, "option", "byte_fallback with ByteLevel");
    const auto unknown = vocabulary.find(field_or<std::string>(model, "unk_token", ""));
    if (unknown != vocabulary.end()) unknown_ = unknown->second;
    fuse_unknown_ = field_or(model, "fuse_unk", false);
    if (words_.byte_level() || field_or(model, "ignore_merges", false) ||
        !vocabulary.contains(kSpaceMark))
      joins_space_.set();
  }

  // What a token stands for in a text.
  std::optional<std::string> text_of(const std::string& token) const {
    return words_.byte_level() ? bytes_of_visible(token) : token;
  }

  void read_alphabet(const Vocabulary& vocabulary, bool byte_fallback) {
    single_bytes_.fill(-1);
    fallback_bytes_.fill(-1);
    for (const auto& [token, id] : vocabulary) {
      const std::string text = text_of(token).value_or("");
      if (text.size() == 1) {
        single_bytes_[static_cast<uint8_t>(text[0])] = id;
      } else if (!text.empty() && first_unit(text).size() == text.size()) {
        wide_characters_.add(text, id);
      }
    }
    for (int byte = 0; byte_fallback && byte < 256; ++byte) {
      const auto found = vocabulary.find(fmt::format("<0x{:02X}>", byte));
      if (found != vocabulary.end()) fallback_bytes_[byte] = found->second;
    }
  }

  void read_merges(const Vocabulary& vocabulary, const nlohmann::json& merges,
                   const std::string& name) {
    const auto id_of = [&](const std::string& token) {
      const auto found = vocabulary.find(token);
      if (found == vocabulary.end() || token.empty())
        refuse("{}: a merge needs '{}', which is not in the vocabulary", name, printable(token));
      return found->second;
    };
    for (const nlohmann::json& merge : merges) {
      const auto [left, right] = merged_pair(merge, name);
      if (merge.is_string() && left.starts_with("#version")) continue;
      const int32_t left_id = id_of(left);
      const int32_t right_id = id_of(right);
      merges_.add(left_id, right_id, id_of(left + right));
      if (!right.starts_with(kSpaceMark)) continue;
      joins_space_.set(static_cast<uint8_t>(left.back()));
      // <unk> and <0x0A> do not end in the byte that they stand for.
      if (left.back() == '>') joins_space_.set();
    }
  }

  // Most words of a text are one token, and a look-up finds that faster than merging does.
  // With `ignore_merges` a word in the vocabulary is one token even if no merges lead to it.
  void find_whole_words(const Vocabulary& vocabulary, bool ignore_merges) {
    std::vector<int32_t> ids;
    for (const auto& [token, id] : vocabulary) {
      const std::optional<std::string> text = text_of(token);
      if (!text) continue;
      ids.clear();
      if (!ignore_merges) merge_word(*text, ids);
      if (ignore_merges || (ids.size() == 1 && ids[0] == id)) whole_words_.add(*text, id);
    }
  }

  // The first byte or character, whichever the vocabulary is made of.
  std::string_view first_unit(std::string_view text) const {
    if (words_.byte_level() || (text[0] & 0x80) == 0) return text.substr(0, 1);
    std::string_view rest = text;
    take_character(rest);
    return text.substr(0, text.size() - rest.size());
  }

  int32_t id_of_unit(std::string_view unit) const {
    if (unit.size() == 1) return single_bytes_[static_cast<uint8_t>(unit[0])];
    return wide_characters_.find(unit);
  }

  void encode_word(std::string_view word, std::vector<int32_t>& ids) const {
    if (const int32_t id = whole_words_.find(word); id >= 0) {
      ids.push_back(id);
    } else {
      merge_word(word, ids);
    }
  }

  // What the vocabulary lacks becomes its bytes, or else the unknown token, or else nothing.
  void merge_word(std::string_view word, std::vector<int32_t>& ids) const {
    const size_t start = ids.size();
    bool owes_unknown = false;
    const auto settle = [&] {
      if (std::exchange(owes_unknown, false)) ids.push_back(unknown_);
    };
    while (!word.empty()) {
      const std::string_view unit = first_unit(word);
      word.remove_prefix(unit.size());
      if (const int32_t id = id_of_unit(unit); id >= 0) {
        settle();
        ids.push_back(id);
      } else if (std::ranges::all_of(unit, [&](uint8_t b) { return fallback_bytes_[b] >= 0; })) {
        for (const uint8_t byte : unit) ids.push_back(fallback_bytes_[byte]);
      } else if (unknown_ >= 0) {
        if (!fuse_unknown_) settle();
        owes_unknown = true;
      }
    }
    settle();
    merges_.apply(ids, start);
  }

  TextNormalizer normalizer_;
  PreTokenizer words_;
  TokenDecoder decoder_;
  MergeTable merges_;
  WordTable whole_words_;
  // The tokens that a word starts as. An id of -1 means that there is none.
  std::array<int32_t, 256> single_bytes_{};
  WordTable wide_characters_;
  std::array<int32_t, 256> fallback_bytes_{};
  int32_t unknown_ = -1;
  bool fuse_unknown_ = false;
  // The bytes that a token may have just before a space's mark. After any other, a word can be cut
  // without changing its tokens.
  std::bitset<256> joins_space_;
};

}  // namespace

std::unique_ptr<Subwords> make_bpe(const Vocabulary& vocabulary, const nlohmann::json& file,
                                   const std::string& name) {
  return std::make_unique<Bpe>(vocabulary, file, name);
}

}  // namespace weft
