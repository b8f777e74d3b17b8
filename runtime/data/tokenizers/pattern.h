// A tokenizer's regular expression, run by PCRE2.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <utility>

struct pcre2_real_code_8;

namespace weft {

class Pattern {
 public:
  // Tokenizers' files are written for the Oniguruma library. What PCRE2 would read differently is
  // translated or refused, and so is a pattern that can match nothing. `name` is for errors.
  Pattern(const std::string& pattern, const std::string& name);

  // Where the first match from `from` on begins and ends. Without one, both are the text's size.
  // The text is valid UTF-8.
  std::pair<size_t, size_t> find(std::string_view text, size_t from) const;

 private:
  std::shared_ptr<pcre2_real_code_8> code_;
};

}  // namespace weft
