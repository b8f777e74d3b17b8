// A place in a text of records that comes in pieces. A parser looks ahead until it has found the
// end of something, and then takes it.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "runtime/data/text/text_files.h"

namespace weft {

class TextCursor {
 public:
  static constexpr int kEnd = -1;

  // `read` appends a piece to its argument, and gives false at the end. `file` is for messages.
  TextCursor(TextFile file, std::function<bool(std::string&)> read, int64_t first_line = 1)
      : file_(std::move(file)), read_(std::move(read)), line_(first_line) {}

  // The byte that lies so far ahead, or kEnd. Refuses to look further than kMaxTextRecordBytes.
  int at(size_t ahead) {
    const bool there = start_ + ahead < buffer_.size() || fill_to(ahead);
    return there ? static_cast<uint8_t>(buffer_[start_ + ahead]) : kEnd;
  }
  // Moves past bytes that at() has seen. They are valid until its next call.
  std::string_view take(size_t bytes);
  // Moves past `text`, if that comes next.
  bool skip(std::string_view text);

  // Lines end in LF, CRLF or CR.
  int64_t line() const { return line_; }
  [[noreturn]] void refuse_at(int64_t line, std::string_view why) const;

 private:
  bool fill_to(size_t ahead);

  TextFile file_;
  std::function<bool(std::string&)> read_;
  std::string buffer_;
  size_t start_ = 0;
  int64_t line_;
  bool after_return_ = false;
  bool ended_ = false;
};

}  // namespace weft
