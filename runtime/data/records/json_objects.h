// Cuts a text into its JSON objects, without holding more than one. They may stand one on a line,
// on several lines each, or in an array.
#pragma once

#include "runtime/data/records/record_reader.h"
#include "runtime/data/records/text_cursor.h"

namespace weft {

class JsonObjects {
 public:
  explicit JsonObjects(TextCursor cursor) : cursor_(std::move(cursor)) {}

  std::optional<FileRecord> next();

 private:
  bool find_object();
  std::string take_object();
  size_t end_of_string(size_t start);

  TextCursor cursor_;
  bool in_array_ = false;
};

}  // namespace weft
