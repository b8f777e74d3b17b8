#include "runtime/data/tokenizers/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <cctype>

#include "layouts/messages.h"
#include "runtime/data/tokenizers/sections.h"

namespace weft {
namespace {

std::string pcre2_message(int status) {
  PCRE2_UCHAR message[256] = {};
  pcre2_get_error_message(status, message, sizeof message);
  return reinterpret_cast<const char*>(message);
}

// Whether `rest` starts with something that the two libraries do not read alike, such as \h, $ or
// a class within a class.
bool differs_in_pcre2(std::string_view rest, bool in_class) {
  if (rest[0] == '\\') {
    const std::string_view alike = in_class ? "pPrntfds" : "pPrntfdsS";
    return rest.size() == 1 || (std::isalnum(static_cast<uint8_t>(rest[1])) != 0 &&
                                alike.find(rest[1]) == std::string_view::npos);
  }
  if (in_class) return rest[0] == '[' || rest.starts_with("&&");
  if (rest.starts_with("(?")) {
    return !rest.starts_with("(?:") && !rest.starts_with("(?i:") && !rest.starts_with("(?!") &&
           !rest.starts_with("(?=");
  }
  return rest[0] == '^' || rest[0] == '$' || rest.starts_with("}+") || rest.starts_with("{,") ||
         rest.starts_with("(*");
}

std::string for_pcre2(std::string_view rest, const std::string& name) {
  // PCRE2's \s also takes U+180E, which Unicode no longer counts as a space.
  const std::string spaces = R"(\t-\r\x{85}\p{Z})";
  std::string out;
  for (bool in_class = false; !rest.empty();) {
    if (differs_in_pcre2(rest, in_class))
      refuse_tokenizer(name, "regular expression's", rest.substr(0, rest[0] == '\\' ? 2 : 1));
    const bool property = rest.starts_with("\\p{") || rest.starts_with("\\P{");
    const size_t length = property          ? std::min(rest.find('}'), rest.size()) + 1
                          : rest[0] == '\\' ? 2
                                            : 1;
    const std::string_view item = rest.substr(0, length);
    rest.remove_prefix(item.size());
    if (item == "[" || item == "]") in_class = item == "[";
    if (item == "\\s") {
      out += in_class ? spaces : "[" + spaces + "]";
    } else if (item == "\\S") {
      out += "[^" + spaces + "]";
    } else {
      out += item;
    }
  }
  return out;
}

}  // namespace

Pattern::Pattern(const std::string& pattern, const std::string& name) {
  const std::string translated = for_pcre2(pattern, name);
  int status = 0;
  size_t offset = 0;
  code_.reset(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(translated.data()), translated.size(),
                            PCRE2_UTF | PCRE2_UCP, &status, &offset, nullptr),
              pcre2_code_free);
  if (!code_) refuse("{}: its regular expression is wrong: {}", name, pcre2_message(status));
  uint32_t matches_nothing = 0;
  pcre2_pattern_info(code_.get(), PCRE2_INFO_MATCHEMPTY, &matches_nothing);
  if (matches_nothing != 0) refuse("{}: its regular expression can match an empty text", name);
  // Where this fails, matching is only slower.
  pcre2_jit_compile(code_.get(), PCRE2_JIT_COMPLETE);
}

std::pair<size_t, size_t> Pattern::find(std::string_view text, size_t from) const {
  // Room for one match. Allocating it for each word would cost more than the matching.
  thread_local const std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data*)> kMatch(
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  const int status = pcre2_match(code_.get(), reinterpret_cast<PCRE2_SPTR>(text.data()),
                                 text.size(), from, PCRE2_NO_UTF_CHECK, kMatch.get(), nullptr);
  if (status == PCRE2_ERROR_NOMATCH) return {text.size(), text.size()};
  if (status < 0) refuse("the tokenizer's regular expression failed: {}", pcre2_message(status));
  const size_t* span = pcre2_get_ovector_pointer(kMatch.get());
  return {span[0], span[1]};
}

}  // namespace weft
