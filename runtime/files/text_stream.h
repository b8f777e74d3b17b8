// Turns bytes into UTF-8. ICU both finds the encoding and converts it.
#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

#include "runtime/files/files.h"

struct UConverter;

namespace weft {

inline constexpr std::string_view kUtf8 = "UTF-8";
inline constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

// The form of Unicode that ICU is certain of, and otherwise UTF-8. Its guesses at other encodings
// are of no use: they take English in UTF-8 for Latin-1.
std::string encoding_of(std::string_view head);

// Converts bytes that come in pieces, which may end within a character.
class TextDecoder {
 public:
  explicit TextDecoder(std::string_view encoding);

  // What is no character becomes U+FFFD.
  std::string convert(std::string_view bytes, bool last);

 private:
  std::unique_ptr<UConverter, void (*)(UConverter*)> converter_;
};

// A text file, gzipped or not. UTF-8 is passed on unchecked, so a text in a single-byte encoding
// keeps its bytes, for the caller to use or refuse.
class TextStream {
 public:
  explicit TextStream(const std::filesystem::path& path, bool keeps_byte_order_mark = false);

  // Appends the next piece to `text`. False at the end.
  bool read(std::string& text);
  // How many of the file's bytes have been read.
  int64_t position() const { return stream_.position(); }
  // The same as a share of them, from 0 to 1.
  double share_read() const { return stream_.share_read(); }

 private:
  InputStream stream_;
  bool drops_mark_;
  bool started_ = false;
  std::unique_ptr<TextDecoder> decoder_;  // Null for UTF-8.
};

// The whole text, which is refused if it has more than `limit` bytes.
std::string read_text_file(const std::filesystem::path& path, int64_t limit);

// With LF in place of CR LF and of a lone CR.
std::string with_plain_line_ends(std::string_view text);

}  // namespace weft
