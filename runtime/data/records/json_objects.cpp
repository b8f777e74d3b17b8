#include "runtime/data/records/json_objects.h"

#include <algorithm>

#include "layouts/messages.h"
#include "runtime/files/json.h"
#include "runtime/files/text_stream.h"

namespace weft {
namespace {

// Python writes these words for floats, and pandas has NaN for what is missing, but JSON has
// neither. `starts` are the places outside of strings where one may begin.
std::string with_nulls(std::string_view text, const std::vector<size_t>& starts) {
  std::string result;
  size_t done = 0;
  for (const size_t start : starts) {
    for (const std::string_view word : {"NaN", "Infinity", "-Infinity"}) {
      if (start < done || !text.substr(start).starts_with(word)) continue;
      result.append(text.substr(done, start - done)).append("null");
      done = start + word.size();
    }
  }
  return result.append(text.substr(done));
}

class JsonRecords final : public RecordReader {
 public:
  explicit JsonRecords(const std::filesystem::path& path)
      : stream_(path), objects_(TextCursor({path, Format::json_records}, [this](std::string& text) {
          return stream_.read(text);
        })) {}

  std::optional<FileRecord> next() override { return objects_.next(); }
  double share_read() const override { return stream_.share_read(); }

 private:
  TextStream stream_;
  JsonObjects objects_;
};

}  // namespace

// Moves past what lies between objects. False at the end.
bool JsonObjects::find_object() {
  for (int c = cursor_.at(0); c != '{'; c = cursor_.at(0)) {
    if (c == TextCursor::kEnd && !in_array_) return false;
    if (c == TextCursor::kEnd)
      cursor_.refuse_at(cursor_.line(), "the file is cut short: its array is never closed");
    // Files that were joined have a mark where each one began.
    if (cursor_.skip(kByteOrderMark) || cursor_.skip("\xC2\xA0")) continue;
    if (c == (in_array_ ? ']' : '[')) {
      in_array_ = !in_array_;
    } else if (std::string_view(" \t\r\n,\x1A").find(static_cast<char>(c)) == std::string::npos) {
      const int64_t line = cursor_.line();
      size_t length = 1;
      while (length <= 40 && cursor_.at(length) >= ' ') ++length;
      cursor_.refuse_at(line,
                        fmt::format("a record must be a JSON object in braces, and this is: {}",
                                    printable(cursor_.take(length))));
    }
    cursor_.take(1);
  }
  return true;
}

// The place of the closing quote, or of the end of the line if there is none.
size_t JsonObjects::end_of_string(size_t start) {
  size_t at = start + 1;
  for (int c = 0; (c = cursor_.at(at)) != '"' && c != '\n' && c != '\r' && c != TextCursor::kEnd;)
    at += c == '\\' ? 2 : 1;
  return at;
}

// Up to the matching brace, or to where it is certain that there is none.
std::string JsonObjects::take_object() {
  std::vector<size_t> words;
  size_t at = 0;
  int before = '[';  // The last byte that was not blank.
  for (int depth = 0; at == 0 || depth > 0; ++at) {
    const int c = cursor_.at(at);
    if (c == '"') at = end_of_string(at);
    const bool starts_another = c == '{' && before != '[' && before != ':' && before != ',';
    if (c == TextCursor::kEnd || starts_another || (c == '"' && cursor_.at(at) != '"')) break;
    if (c == '{' || c == '[') ++depth;
    if (c == '}' || c == ']') --depth;
    if (depth > kMaxJsonDepth) {
      cursor_.refuse_at(cursor_.line(), fmt::format("the record is nested more than {} levels deep",
                                                    kMaxJsonDepth));
    }
    if (c == 'N' || c == 'I' || c == '-') words.push_back(at);
    if (c > ' ') before = c;
  }
  return with_nulls(cursor_.take(at), words);
}

std::optional<FileRecord> JsonObjects::next() {
  if (!find_object()) return std::nullopt;
  const int64_t line = cursor_.line();
  std::string text = take_object();
  text.erase(text.find_last_not_of(" \t\r\n") + 1);
  try {
    return FileRecord{nlohmann::json::parse(text), line};
  } catch (const nlohmann::json::exception& error) {
    // "[json.exception.parse_error.101] parse error at line 1, column 9: syntax error while ..."
    std::string_view why = error.what();
    why.remove_prefix(why.find(" - ") != std::string::npos ? why.find(" - ") + 3
                                                           : why.find(' ') + 1);
    cursor_.refuse_at(line, "the record is not valid JSON: " + printable(why, 200));
  }
}

std::unique_ptr<RecordReader> read_json_records(const std::filesystem::path& path) {
  return std::make_unique<JsonRecords>(path);
}

}  // namespace weft
