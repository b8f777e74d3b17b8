// UTF-8 for the tokenizers, over utf8proc and ICU.
#pragma once

#include <string>
#include <string_view>

namespace weft {

// How many bytes from the start are valid UTF-8.
size_t valid_utf8_prefix(std::string_view text);

// Removes the first or the last character of a valid text that is not empty.
char32_t take_character(std::string_view& text);
char32_t take_last_character(std::string_view& text);

void append_utf8(char32_t character, std::string& out);

// Unicode's White_Space property.
bool is_white_space(char32_t character);
std::string_view without_first_spaces(std::string_view text);
std::string_view without_last_spaces(std::string_view text);

// Joins letters with their accents: Unicode's normal form C.
std::string to_nfc(std::string_view text);

// With U+FFFD in place of what is not valid.
std::string as_valid_utf8(std::string text);

// `from` is not empty.
std::string with_replaced(std::string_view text, std::string_view from, std::string_view to);

}  // namespace weft
