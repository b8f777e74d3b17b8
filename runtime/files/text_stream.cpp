#include "runtime/files/text_stream.h"

#include <unicode/ucnv.h>
#include <unicode/ucsdet.h>
#include <unicode/ustring.h>

#include <algorithm>
#include <utility>

#include "layouts/messages.h"

namespace weft {
namespace {

constexpr int64_t kTextPieceBytes = 1 << 16;

void check_icu(UErrorCode status) {
  if (U_FAILURE(status) != 0) fail("ICU cannot convert a text: {}", u_errorName(status));
}

}  // namespace

std::string encoding_of(std::string_view head) {
  constexpr int kCertain = 100;
  head = head.substr(0, 256);  // More would only make it slower.
  UErrorCode status = U_ZERO_ERROR;
  const std::unique_ptr<UCharsetDetector, void (*)(UCharsetDetector*)> detector(
      ucsdet_open(&status), ucsdet_close);
  ucsdet_setText(detector.get(), head.data(), static_cast<int32_t>(head.size()), &status);
  check_icu(status);
  const UCharsetMatch* match = ucsdet_detect(detector.get(), &status);
  const bool certain = match != nullptr && ucsdet_getConfidence(match, &status) == kCertain;
  const std::string_view name = certain ? ucsdet_getName(match, &status) : "";
  return std::string(name.starts_with("UTF") ? name : kUtf8);
}

TextDecoder::TextDecoder(std::string_view encoding) : converter_(nullptr, ucnv_close) {
  UErrorCode status = U_ZERO_ERROR;
  converter_.reset(ucnv_open(std::string(encoding).c_str(), &status));
  check_icu(status);
}

// ICU converts by way of UTF-16, in which a unit takes up to three bytes of UTF-8.
std::string TextDecoder::convert(std::string_view bytes, bool last) {
  std::u16string units(2 * bytes.size() + 16, 0);
  char16_t* units_end = units.data();
  const char* next = bytes.data();
  UErrorCode status = U_ZERO_ERROR;
  ucnv_toUnicode(converter_.get(), &units_end, units.data() + units.size(), &next,
                 next + bytes.size(), nullptr, static_cast<UBool>(last), &status);
  const auto count = static_cast<int32_t>(units_end - units.data());
  std::string text(3 * count, '\0');
  int32_t length = 0;
  u_strToUTF8(text.data(), 3 * count, &length, units.data(), count, &status);
  check_icu(status);
  text.resize(length);
  return text;
}

TextStream::TextStream(const std::filesystem::path& path, bool keeps_byte_order_mark)
    : stream_(path), drops_mark_(!keeps_byte_order_mark) {}

bool TextStream::read(std::string& text) {
  std::string piece(kTextPieceBytes, '\0');
  piece.resize(stream_.read(piece.data(), kTextPieceBytes));
  if (piece.empty()) return false;
  const bool first = !std::exchange(started_, true);
  if (const std::string encoding = first ? encoding_of(piece) : ""; first && encoding != kUtf8)
    decoder_ = std::make_unique<TextDecoder>(encoding);
  if (decoder_) piece = decoder_->convert(piece, std::ssize(piece) < kTextPieceBytes);
  text.append(
      piece, first && drops_mark_ && piece.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0);
  return true;
}

std::string read_text_file(const std::filesystem::path& path, int64_t limit) {
  TextStream stream(path);
  std::string text;
  for (int64_t size = InputFile(path).size(); size <= limit; size = std::ssize(text)) {
    if (!stream.read(text)) return text;
  }
  refuse("{} is larger than {}, the limit for such a file", path.string(), format_bytes(limit));
}

std::string with_plain_line_ends(std::string_view text) {
  std::string plain;
  for (size_t at = 0; at < text.size(); ++at) {
    if (!text.substr(at).starts_with("\r\n")) plain += text[at] == '\r' ? '\n' : text[at];
  }
  return plain;
}

}  // namespace weft
