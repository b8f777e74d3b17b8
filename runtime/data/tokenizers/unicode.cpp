#include "runtime/data/tokenizers/unicode.h"

#include <unicode/bytestream.h>
#include <unicode/normalizer2.h>
#include <unicode/uniset.h>
#include <utf8proc.h>

#include <memory>

#include "layouts/messages.h"

namespace weft {
namespace {

const uint8_t* units(std::string_view text) {
  return reinterpret_cast<const uint8_t*>(text.data());
}

icu::StringPiece piece_for_icu(std::string_view text) {
  if (text.size() > INT32_MAX) refuse("a text of {} is too long", format_bytes(std::ssize(text)));
  return {text.data(), static_cast<int32_t>(text.size())};
}

void check_normalizing(UErrorCode status) {
  if (U_FAILURE(status) != 0) fail("ICU cannot normalize text: {}", u_errorName(status));
}

// Hugging Face normalizes by the tables of Unicode 9, and so leaves newer characters alone.
struct Unicode9Nfc {
  Unicode9Nfc() {
    UErrorCode status = U_ZERO_ERROR;
    known.applyPattern(u"[:age=9.0:]", status).freeze();
    const icu::Normalizer2* newest = icu::Normalizer2::getNFCInstance(status);
    check_normalizing(status);
    normalizer = std::make_unique<icu::FilteredNormalizer2>(*newest, known);
  }

  icu::UnicodeSet known;
  std::unique_ptr<icu::Normalizer2> normalizer;
};

std::string_view without_spaces(std::string_view text, char32_t (*take)(std::string_view&)) {
  for (std::string_view rest = text; !rest.empty() && is_white_space(take(rest));) text = rest;
  return text;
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

char32_t take_last_character(std::string_view& text) {
  size_t start = text.size() - 1;
  while (start > 0 && (text[start] & 0xC0) == 0x80) --start;
  std::string_view last = text.substr(start);
  text.remove_suffix(last.size());
  return take_character(last);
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

std::string_view without_first_spaces(std::string_view text) {
  return without_spaces(text, take_character);
}

std::string_view without_last_spaces(std::string_view text) {
  return without_spaces(text, take_last_character);
}

std::string to_nfc(std::string_view text) {
  static const Unicode9Nfc kNfc;
  std::string out;
  icu::StringByteSink<std::string> sink(&out);
  UErrorCode status = U_ZERO_ERROR;
  kNfc.normalizer->normalizeUTF8(0, piece_for_icu(text), sink, nullptr, status);
  check_normalizing(status);
  return out;
}

std::string as_valid_utf8(std::string text) {
  if (valid_utf8_prefix(text) == text.size()) return text;
  std::string out;
  return icu::UnicodeString::fromUTF8(piece_for_icu(text)).toUTF8String(out);
}

std::string with_replaced(std::string_view text, std::string_view from, std::string_view to) {
  std::string out;
  for (size_t at = text.find(from); at != std::string_view::npos; at = text.find(from)) {
    out.append(text, 0, at).append(to);
    text.remove_prefix(at + from.size());
  }
  return out.append(text);
}

}  // namespace weft
