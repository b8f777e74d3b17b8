// UTF-8 and regular expressions for the tokenizers, over utf8proc and PCRE2.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

struct pcre2_real_code_8;

namespace weft {

// How many bytes from the start are valid UTF-8.
size_t valid_utf8_prefix(std::string_view text);

// Removes the first character of a valid text that is not empty.
char32_t take_character(std::string_view& text);

void append_utf8(char32_t character, std::string& out);

// Unicode's White_Space property.
bool is_white_space(char32_t character);

class Pattern {
 public:
  explicit Pattern(const std::string& pattern);

  // The text is valid UTF-8, and the pattern never matches nothing.
  void for_each_match(std::string_view text,
                      const std::function<void(std::string_view)>& take) const;

 private:
  std::shared_ptr<pcre2_real_code_8> code_;
};

}  // namespace weft
