#include "runtime/files/csv_rows.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <utility>

#include "layouts/messages.h"

namespace weft {
namespace {

constexpr std::string_view kNoBreakSpace = "\xC2\xA0";

std::string_view trim(std::string_view cell) {
  const auto blank = [](char c) {
    return c == ' ' || c == '\t' || c == '"' || c == '\'' || c == '\x1A';
  };
  while (!cell.empty() && (blank(cell.front()) || cell.starts_with(kNoBreakSpace)))
    cell.remove_prefix(blank(cell.front()) ? 1 : 2);
  while (!cell.empty() && (blank(cell.back()) || cell.ends_with(kNoBreakSpace)))
    cell.remove_suffix(blank(cell.back()) ? 1 : 2);
  return cell;
}

}  // namespace

bool LineReader::refill() {
  buffer_.erase(0, std::exchange(start_, 0));
  return stream_.read(buffer_);
}

std::optional<std::string_view> LineReader::next() {
  number_ = next_number_++;
  size_t length = 0;
  bool quoted = false;
  for (bool more = true;;) {
    const std::string_view rest = std::string_view(buffer_).substr(start_);
    for (; length < rest.size(); ++length) {
      const char c = rest[length];
      if (c > '"') continue;
      // A quote opens a cell only at its start, unlike the one in: 5" disk.
      if (c == '"' &&
          (quoted || length == 0 ||
           std::string_view(",;\t| \"").find(rest[length - 1]) != std::string_view::npos))
        quoted = !quoted;
      if (quoted && c == '\n') ++next_number_;
      if (!quoted && (c == '\n' || c == '\r')) break;
    }
    if (length > kMaxLineBytes)
      refuse("{}, line {}: the line is longer than {} bytes", name_, number_,
             format_count(kMaxLineBytes));
    if (more && length + 2 >= rest.size()) {
      more = refill();
      continue;
    }
    if (rest.empty()) return std::nullopt;
    if (quoted) refuse("{}, line {}: a quote is never closed", name_, number_);
    const std::string_view end = rest.substr(length);
    start_ += length + (end.starts_with("\r\r\n") ? 3
                        : end.starts_with("\r\n") ? 2
                        : end.empty()             ? 0
                                                  : 1);
    std::string_view line = rest.substr(0, length);
    // Files that were joined have a mark where each one began.
    while (line.starts_with(kByteOrderMark)) line.remove_prefix(kByteOrderMark.size());
    return line;
  }
}

char find_separator(std::string_view line) {
  const auto count = [&](char c) {
    int64_t found = 0;
    bool quoted = false;
    for (const char here : line) {
      quoted = quoted != (here == '"');
      found += !quoted && here == c ? 1 : 0;
    }
    return found;
  };
  // Commas may be decimal, but then they are at most one a cell.
  const int64_t commas = count(',');
  for (const char separator : {';', '|', '\t'}) {
    const bool pads_commas = separator == '\t' && (line.find(",\t") != std::string_view::npos ||
                                                   line.find("\t,") != std::string_view::npos);
    if (const int64_t found = count(separator); found > 0 && found + 1 >= commas && !pads_commas)
      return separator;
  }
  return commas > 0 ? ',' : ' ';
}

void split_cells(std::string_view line, char separator, std::vector<std::string_view>& cells) {
  cells.clear();
  size_t start = 0;
  bool quoted = false;
  for (size_t at = 0; at <= line.size(); ++at) {
    if (at < line.size()) {
      if (line[at] == '"') quoted = !quoted;
      if (line[at] != separator || quoted) continue;
    }
    const std::string_view cell = trim(line.substr(start, at - start));
    if (separator != ' ' || !cell.empty()) cells.push_back(cell);
    start = at + 1;
  }
  while (!cells.empty() && cells.back().empty()) cells.pop_back();
}

std::optional<double> parse_number(std::string_view cell) {
  int whole = 0;
  size_t digits = 0;
  for (; digits < cell.size() && digits < 9 && cell[digits] >= '0' && cell[digits] <= '9'; ++digits)
    whole = whole * 10 + (cell[digits] - '0');
  if (digits > 0 && digits == cell.size()) return whole;

  if (cell.starts_with('+')) cell.remove_prefix(1);
  char text[64];
  if (cell.empty() || cell.size() > sizeof text) return std::nullopt;
  char* end = std::replace_copy(cell.begin(), cell.end(), text, ',', '.');
  double value = 0;
  const std::from_chars_result result = std::from_chars(text, end, value);
  if (result.ec != std::errc() || result.ptr != end || !(std::abs(value) < 1e30))
    return std::nullopt;
  return value;
}

}  // namespace weft
