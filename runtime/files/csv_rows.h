// The text layer of CSV: line ends, separators, quotes and the spelling of numbers.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/files/text_stream.h"

namespace weft {

inline constexpr int64_t kMaxLineBytes = 16 << 20;

// The lines of a text file, which end in LF, CRLF or CR.
class LineReader {
 public:
  explicit LineReader(const std::filesystem::path& path) : name_(path.string()), stream_(path) {}

  // Valid until the next call. A line end within quotes does not end the line.
  std::optional<std::string_view> next();
  // Of the line given last, from 1.
  int64_t number() const { return number_; }

 private:
  bool refill();

  std::string name_;
  TextStream stream_;
  std::string buffer_;
  size_t start_ = 0;
  int64_t number_ = 0;
  int64_t next_number_ = 1;
};

// Tab, semicolon, bar, comma, or a space that stands for any run of blanks.
char find_separator(std::string_view line);

// Without their quotes and surrounding blanks, and without empty cells at the end.
void split_cells(std::string_view line, char separator, std::vector<std::string_view>& cells);

// Takes 12, +12, 12.0, 1.2e1 and 12,0.
std::optional<double> parse_number(std::string_view cell);

}  // namespace weft
