#include "runtime/data/records/text_cursor.h"

#include <utility>

#include "layouts/messages.h"
#include "runtime/data/records/record_reader.h"

namespace weft {

bool TextCursor::fill_to(size_t ahead) {
  if (ahead > kMaxTextRecordBytes) {
    refuse_at(line_, fmt::format("the record is longer than the limit of {} MiB, or a quote or "
                                 "bracket in it is never closed",
                                 kMaxTextRecordBytes >> 20));
  }
  buffer_.erase(0, std::exchange(start_, 0));
  while (ahead >= buffer_.size() && !ended_) ended_ = !read_(buffer_);
  return ahead < buffer_.size();
}

std::string_view TextCursor::take(size_t bytes) {
  const std::string_view taken = std::string_view(buffer_).substr(start_, bytes);
  start_ += taken.size();
  for (const char c : taken) {
    line_ += c == '\r' || (c == '\n' && !after_return_) ? 1 : 0;
    after_return_ = c == '\r';
  }
  return taken;
}

bool TextCursor::skip(std::string_view text) {
  for (size_t i = 0; i < text.size(); ++i) {
    if (at(i) != static_cast<uint8_t>(text[i])) return false;
  }
  take(text.size());
  return true;
}

void TextCursor::refuse_at(int64_t line, std::string_view why) const {
  refuse("{}: {}", place_in(file_, line), why);
}

}  // namespace weft
