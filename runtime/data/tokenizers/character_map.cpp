// The table is a length in four bytes, a trie of that length, and the replacements. The trie is a
// double array in the form of the darts-clone library: a node's child for the byte b is at the
// node's place XOR its offset XOR b, and is its child only if it has the label b.
#include "runtime/data/tokenizers/character_map.h"

#include <openssl/evp.h>
#include <utf8proc.h>

#include <cstring>

#include "layouts/messages.h"
#include "runtime/data/tokenizers/unicode.h"

namespace weft {
namespace {

constexpr uint32_t kIsValue = 1U << 31;
constexpr uint32_t kEndsKey = 1U << 8;  // Its value is then its child for the byte 0.

uint32_t label_in(uint32_t node) { return node & (kIsValue | 0xFF); }
uint32_t offset_in(uint32_t node) { return (node >> 10) << ((node & (1U << 9)) != 0 ? 8 : 0); }

// Removes what a reader sees as one character, such as a letter with its accents.
std::string_view take_grapheme(std::string_view& text) {
  const std::string_view all = text;
  int32_t state = 0;
  for (auto last = static_cast<int32_t>(take_character(text)); !text.empty();) {
    std::string_view rest = text;
    const auto next = static_cast<int32_t>(take_character(rest));
    if (utf8proc_grapheme_break_stateful(last, next, &state)) break;
    last = next;
    text = rest;
  }
  return all.substr(0, all.size() - text.size());
}

}  // namespace

CharacterMap::CharacterMap(const std::string& base64, const std::string& name) {
  std::string bytes(base64.size(), '\0');
  const int size = EVP_DecodeBlock(reinterpret_cast<uint8_t*>(bytes.data()),
                                   reinterpret_cast<const uint8_t*>(base64.data()),
                                   static_cast<int>(base64.size()));
  uint32_t trie_bytes = 0;
  if (size >= 4) std::memcpy(&trie_bytes, bytes.data(), 4);
  if (trie_bytes == 0 || trie_bytes % 4 != 0 || trie_bytes > size - 4)
    refuse("{}: its precompiled_charsmap is damaged", name);
  trie_.resize(trie_bytes / 4);
  std::memcpy(trie_.data(), &bytes[4], trie_bytes);
  replacements_ = bytes.substr(4 + trie_bytes, size - 4 - trie_bytes);
}

// That of the shortest key that `text` starts with.
std::optional<std::string_view> CharacterMap::replacement_for(std::string_view text) const {
  size_t at = offset_in(trie_[0]);
  for (const uint8_t byte : text) {
    at ^= byte;
    if (byte == 0 || at >= trie_.size() || label_in(trie_[at]) != byte) break;
    const uint32_t node = trie_[at];
    at ^= offset_in(node);
    if ((node & kEndsKey) == 0) continue;
    if (at >= trie_.size() || (trie_[at] & ~kIsValue) >= replacements_.size()) break;
    return replacements_.c_str() + (trie_[at] & ~kIsValue);
  }
  return std::nullopt;
}

// As in Hugging Face's tokenizers: a short grapheme is replaced whole, and any other character by
// character.
std::string CharacterMap::apply(std::string_view text) const {
  constexpr size_t kShortBytes = 5;
  std::string out;
  while (!text.empty()) {
    std::string_view grapheme = take_grapheme(text);
    if (const auto whole =
            grapheme.size() <= kShortBytes ? replacement_for(grapheme) : std::nullopt) {
      out += *whole;
      continue;
    }
    while (!grapheme.empty()) {
      std::string_view character = grapheme;
      take_character(grapheme);
      character.remove_suffix(grapheme.size());
      out += replacement_for(character).value_or(character);
    }
  }
  return as_valid_utf8(std::move(out));
}

}  // namespace weft
