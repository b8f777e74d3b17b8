// The two ways in which vocabularies write raw bytes.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace weft {

// A byte-level vocabulary, such as GPT-2's, writes every byte as a visible character: a space is
// "Ġ". Gives the bytes of such a token, or nothing if it has any other character.
std::optional<std::string> bytes_of_visible(std::string_view token);

// Llama 2's vocabulary holds text, and falls back on tokens such as <0x0A> for what it lacks.
std::optional<uint8_t> byte_of_fallback(std::string_view token);

}  // namespace weft
