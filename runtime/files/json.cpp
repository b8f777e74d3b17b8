#include "runtime/files/json.h"

#include <nlohmann/json.hpp>

#include "layouts/messages.h"
#include "runtime/files/format.h"
#include "runtime/files/text_stream.h"

namespace weft {
namespace {

// Runs before the parser, whose tree takes many times the bytes of the text.
void check_limits(std::string_view text, std::string_view name) {
  int64_t depth = 0;
  int64_t values = 0;
  bool in_string = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '"') in_string = !in_string;
    if (in_string) {
      i += c == '\\' ? 1 : 0;
      continue;
    }
    const bool opens = c == '[' || c == '{';
    depth += opens ? 1 : c == ']' || c == '}' ? -1 : 0;
    values += opens || c == ',' ? 1 : 0;
    if (depth > kMaxJsonDepth) refuse("{} is nested more than {} levels deep", name, kMaxJsonDepth);
    if (values > kMaxJsonValues)
      refuse("{} has more than {} values", name, format_count(kMaxJsonValues));
  }
}

}  // namespace

nlohmann::json parse_json(std::string_view text, std::string_view name) {
  if (const Recognized other = recognize_signature(text); other.format != Format::unknown)
    refuse("{} is {}", name, describe(other));
  check_limits(text, name);
  nlohmann::json json;
  try {
    json = nlohmann::json::parse(text);
  } catch (const nlohmann::json::exception& error) {
    const std::string_view why =
        error.what();  // "[json.exception.parse_error.101] parse error ..."
    refuse("{} is not valid JSON: {}", name, printable(why.substr(why.find(' ') + 1), 200));
  }
  if (!json.is_object())
    refuse("{} should hold a JSON object, but holds a JSON {}", name, json.type_name());
  return json;
}

nlohmann::json read_json(const std::filesystem::path& path) {
  return parse_json(read_text_file(path, kMaxJsonBytes), path.string());
}

}  // namespace weft
