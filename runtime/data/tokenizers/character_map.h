// SentencePiece's table of replacements, such as "ﬁ" to "fi": the normalizer "Precompiled".
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace weft {

class CharacterMap {
 public:
  // `name` is the file's, for errors.
  CharacterMap(const std::string& base64, const std::string& name);

  // The text is valid UTF-8, and so is the result.
  std::string apply(std::string_view text) const;

 private:
  std::optional<std::string_view> replacement_for(std::string_view text) const;

  std::vector<uint32_t> trie_;
  std::string replacements_;  // Each ends with a zero byte.
};

}  // namespace weft
