#include "runtime/data/tokenizers/byte_spelling.h"

#include <array>
#include <charconv>

#include "runtime/data/tokenizers/unicode.h"

namespace weft {
namespace {

// By character, or -1. A visible byte stands for itself, and the others count up from 256.
constexpr auto kByteOfCharacter = [] {
  std::array<int, 512> bytes{};
  bytes.fill(-1);
  for (int byte = 0, spare = 256; byte < 256; ++byte) {
    const bool visible = (byte > ' ' && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    bytes[visible ? byte : spare++] = byte;
  }
  return bytes;
}();

}  // namespace

std::optional<std::string> bytes_of_visible(std::string_view token) {
  std::string bytes;
  while (!token.empty()) {
    const char32_t character = take_character(token);
    if (character >= kByteOfCharacter.size() || kByteOfCharacter[character] < 0)
      return std::nullopt;
    bytes += static_cast<char>(kByteOfCharacter[character]);
  }
  return bytes;
}

std::optional<uint8_t> byte_of_fallback(std::string_view token) {
  if (token.size() != 6 || !token.starts_with("<0x") || !token.ends_with('>')) return std::nullopt;
  uint8_t byte = 0;
  if (std::from_chars(&token[3], &token[5], byte, 16).ptr != &token[5]) return std::nullopt;
  return byte;
}

}  // namespace weft
