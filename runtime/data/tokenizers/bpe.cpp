// Byte-level byte-pair encoding (Radford and others, 2019).
#include <array>
#include <queue>

#include "layouts/messages.h"
#include "runtime/data/tokenizers/subwords.h"
#include "runtime/data/tokenizers/unicode.h"
#include "runtime/files/files.h"

namespace weft {
namespace {

// PCRE2's \s also takes U+180E, which Unicode no longer counts as a space.
std::string word_pattern() {
  return fmt::format(
      R"('(?:[stmd]|re|ve|ll)| ?\p{{L}}+| ?\p{{N}}+| ?[^{0}\p{{L}}\p{{N}}]+|[{0}]+(?![^{0}])|[{0}]+)",
      R"(\t-\r\x{85}\p{Z})");
}

class Bpe : public Subwords {
 public:
  Bpe(const Vocabulary& vocabulary, const BpeOptions& options, const std::string& name)
      : words_(word_pattern()), add_prefix_space_(options.add_prefix_space) {
    // A vocabulary spells each byte as a visible character: itself, or the next free one from 256.
    for (char32_t byte = 0, spare = 256; byte < 256; ++byte) {
      const bool visible = (byte > ' ' && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
      const char32_t character = visible ? byte : spare++;
      byte_of_[character] = static_cast<char>(byte);
      std::string token;
      append_utf8(character, token);
      const auto found = vocabulary.find(token);
      id_of_byte_[byte] = found == vocabulary.end() ? -1 : found->second;
    }
    const auto id_of = [&](const std::string& token) {
      const auto found = vocabulary.find(token);
      if (found == vocabulary.end())
        refuse("{}: a merge needs '{}', which is not in the vocabulary", name, printable(token));
      return found->second;
    };
    merges_.reserve(options.merges.size());
    int32_t rank = 0;
    for (const auto& [left, right] : options.merges)
      merges_[pair_key(id_of(left), id_of(right))] = {rank++, id_of(left + right)};
  }

  std::string normalize(std::string_view text) const override { return std::string(text); }

  void encode(std::string_view text, std::vector<int32_t>& ids) const override {
    std::string spaced;
    if (add_prefix_space_ && !text.starts_with(' ')) text = spaced = " " + std::string(text);
    Work work;
    words_.for_each_match(text, [&](std::string_view word) { encode_word(word, work, ids); });
  }

  void decode(const std::string& token, bool added, std::string& text) const override {
    if (added) text += token;
    for (std::string_view rest = token; !added && !rest.empty();) {
      const char32_t character = take_character(rest);
      if (const auto byte = byte_of_.find(character); byte != byte_of_.end()) {
        text += byte->second;
      } else {
        append_utf8(character, text);
      }
    }
  }

 private:
  struct Merge {
    int32_t rank;
    int32_t id;
  };
  struct Symbol {
    int32_t id;  // -1 once it is merged into the one before.
    int32_t before;
    int32_t after;
  };
  using Candidate = std::pair<int32_t, int32_t>;  // The rank of a merge, and its left symbol.
  struct Work {
    std::vector<Symbol> symbols;
    std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> queue;
  };

  static uint64_t pair_key(uint32_t left, uint32_t right) { return uint64_t{left} << 32 | right; }

  // The queue keeps a very long word from taking quadratic time.
  void encode_word(std::string_view word, Work& work, std::vector<int32_t>& ids) const {
    std::vector<Symbol>& symbols = work.symbols;
    symbols.clear();
    for (const uint8_t byte : word) {
      const auto at = static_cast<int32_t>(symbols.size());
      if (id_of_byte_[byte] >= 0) symbols.push_back({id_of_byte_[byte], at - 1, at + 1});
    }
    const auto end = static_cast<int32_t>(symbols.size());
    const auto merge_at = [&](int32_t left) -> const Merge* {
      if (left < 0 || symbols[left].after == end) return nullptr;
      const auto found = merges_.find(pair_key(symbols[left].id, symbols[symbols[left].after].id));
      return found == merges_.end() ? nullptr : &found->second;
    };
    const auto offer = [&](int32_t left) {
      if (const Merge* merge = merge_at(left)) work.queue.emplace(merge->rank, left);
    };
    for (int32_t left = 0; left < end; ++left) offer(left);
    while (!work.queue.empty()) {
      const auto [rank, left] = work.queue.top();
      work.queue.pop();
      const Merge* merge = merge_at(left);
      if (merge == nullptr || merge->rank != rank) continue;
      Symbol& right = symbols[symbols[left].after];
      symbols[left] = {merge->id, symbols[left].before, right.after};
      right.id = -1;
      if (right.after != end) symbols[right.after].before = left;
      offer(symbols[left].before);
      offer(left);
    }
    for (int32_t at = 0; at != end; at = symbols[at].after) ids.push_back(symbols[at].id);
  }

  Pattern words_;
  bool add_prefix_space_;
  std::array<int32_t, 256> id_of_byte_{};
  std::unordered_map<char32_t, char> byte_of_;
  std::unordered_map<uint64_t, Merge> merges_;
};

}  // namespace

std::unique_ptr<Subwords> make_bpe(const Vocabulary& vocabulary, const BpeOptions& options,
                                   const std::string& name) {
  return std::make_unique<Bpe>(vocabulary, options, name);
}

}  // namespace weft
