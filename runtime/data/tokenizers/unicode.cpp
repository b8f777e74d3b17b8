#include "runtime/data/tokenizers/unicode.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <utf8proc.h>

#include "layouts/messages.h"

namespace weft {
namespace {

const uint8_t* units(std::string_view text) {
  return reinterpret_cast<const uint8_t*>(text.data());
}

[[noreturn]] void fail_in_pcre2(int status) {
  PCRE2_UCHAR message[256] = {};
  pcre2_get_error_message(status, message, sizeof message);
  fail("the tokenizer's regular expression failed: {}", reinterpret_cast<const char*>(message));
}

}  // namespace

size_t valid_utf8_prefix(std::string_view text) {
  size_t at = 0;
  while (at < text.size()) {
    int32_t character = 0;
    const auto length = (text[at] & 0x80) == 0
                            ? 1
                            : utf8proc_iterate(units(text) + at, std::ssize(text) - at, &character);
    if (length < 0) break;
    at += length;
  }
  return at;
}

char32_t take_character(std::string_view& text) {
  int32_t character = 0;
  text.remove_prefix(
      std::max<int64_t>(utf8proc_iterate(units(text), std::ssize(text), &character), 1));
  return character;
}

void append_utf8(char32_t character, std::string& out) {
  uint8_t bytes[4];
  out.append(reinterpret_cast<const char*>(bytes),
             utf8proc_encode_char(static_cast<int32_t>(character), bytes));
}

bool is_white_space(char32_t character) {
  if (character < 0xA0)
    return character == ' ' || (character >= '\t' && character <= '\r') || character == 0x85;
  const utf8proc_category_t category = utf8proc_category(static_cast<int32_t>(character));
  return category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP;
}

Pattern::Pattern(const std::string& pattern) {
  int status = 0;
  size_t offset = 0;
  code_.reset(pcre2_compile(units(pattern), pattern.size(), PCRE2_UTF | PCRE2_UCP, &status, &offset,
                            nullptr),
              pcre2_code_free);
  if (!code_) fail_in_pcre2(status);
  // Where this fails, matching is only slower.
  pcre2_jit_compile(code_.get(), PCRE2_JIT_COMPLETE);
}

void Pattern::for_each_match(std::string_view text,
                             const std::function<void(std::string_view)>& take) const {
  const std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data*)> match(
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  for (size_t at = 0; at < text.size();) {
    const int status = pcre2_match(code_.get(), units(text), text.size(), at, PCRE2_NO_UTF_CHECK,
                                   match.get(), nullptr);
    if (status == PCRE2_ERROR_NOMATCH) return;
    if (status < 0) fail_in_pcre2(status);
    const size_t* span = pcre2_get_ovector_pointer(match.get());
    take(text.substr(span[0], span[1] - span[0]));
    at = span[1];
  }
}

}  // namespace weft
