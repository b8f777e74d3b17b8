#include "runtime/settings/data_options.h"

#include <algorithm>
#include <sstream>

#include "layouts/messages.h"

namespace weft {
namespace {

// Megatron's tokens are also named by what NAME.bin and NAME.idx have in common.
bool is_data_path(const std::string& path) {
  std::error_code absent;
  return std::filesystem::exists(path, absent) || std::filesystem::exists(path + ".idx", absent);
}

std::string absolute_if_there(const std::string& path) {
  return is_data_path(path) ? std::filesystem::absolute(path).lexically_normal().string() : path;
}

Names pieces_of(const std::string& text, char separator) {
  Names pieces;
  std::istringstream stream(text);
  for (std::string piece; std::getline(stream, piece, separator);) pieces.push_back(piece);
  return pieces;
}

std::string without_blanks(const std::string& text) {
  const size_t first = std::min(text.find_first_not_of(' '), text.size());
  return text.substr(first, text.find_last_not_of(' ') + 1 - first);
}

std::pair<std::string, double> weighted_path(const std::string& value) {
  if (!has_weight(value)) {
    refuse("--data {} has no weight. For a mixture, give each one: --data A=0.7 --data B=0.3",
           value);
  }
  const size_t equals = value.rfind('=');
  const std::string path = value.substr(0, equals);
  return {path, parse_real(value.substr(equals + 1), "the weight of --data " + path, 1e-9, 1e15)};
}

}  // namespace

bool has_weight(const std::string& value) {
  const size_t equals = value.rfind('=');
  if (equals == std::string::npos || is_data_path(value)) return false;
  const bool ends_in_number =
      value.find_first_not_of("0123456789.e+-", equals + 1) == std::string::npos;
  return ends_in_number || is_data_path(value.substr(0, equals));
}

void read_data_option(const std::string& lines, Settings& settings) {
  settings.data = lines;
  if (is_data_path(lines)) return;
  const Names values = pieces_of(lines, '\n');
  if (values.size() > 1) {
    for (const std::string& value : values) settings.mixture.push_back(weighted_path(value));
    settings.data = join(values);
  } else if (has_weight(lines) && is_data_path(lines.substr(0, lines.rfind('=')))) {
    // Any other text stays whole: to a program's own task, "rows=1000" need not be a path.
    settings.data = weighted_path(lines).first;
  }
}

std::string saved_data_option(const Settings& settings) {
  if (settings.mixture.empty()) return absolute_if_there(settings.data);
  Names values;
  for (const auto& [path, weight] : settings.mixture)
    values.push_back(fmt::format("{}={}", absolute_if_there(path), weight));
  return join(values, "\n");
}

void read_fields_option(const std::string& text, Settings& settings) {
  const Names known = {"text",    "prompt", "completion", "response", "messages", "role",
                       "content", "label",  "text_pair",  "source",   "target"};
  for (const std::string& pair : pieces_of(text, ',')) {
    const size_t equals = std::min(pair.find('='), pair.size());
    std::string use = without_blanks(pair.substr(0, equals));
    const std::string name = without_blanks(pair.substr(std::min(equals + 1, pair.size())));
    if (name.empty()) refuse("--fields {} is not of the form text=NAME", pair);
    if (std::ranges::count(known, use) == 0) {
      refuse("--fields {}: '{}' is not a use of a field. The field's own name goes after the =. {}",
             pair, use, suggest(use, known));
    }
    if (use == "response") use = "completion";
    if (!settings.fields.emplace(use, name).second) refuse("--fields gives {} twice", use);
  }
}

}  // namespace weft
