#include "runtime/settings/options.h"

#include <charconv>
#include <sstream>

#include "layouts/messages.h"

namespace weft {

std::string Options::get(const std::string& name) const {
  const auto found = values.find(name);
  return found == values.end() ? "" : found->second;
}

Names Options::get_all(const std::string& name) const {
  Names all;
  std::istringstream lines(get(name));
  for (std::string line; std::getline(lines, line);) all.push_back(line);
  return all;
}

void Options::set_size(std::string_view assignment) {
  const auto trim = [](std::string_view text) {
    text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
    return text.substr(0, text.find_last_not_of(' ') + 1);
  };
  const size_t equals = assignment.find('=');
  if (equals == std::string_view::npos) refuse("--set {} is not of the form KEY=VALUE", assignment);
  const std::string key(trim(assignment.substr(0, equals)));
  sizes[key] = parse_real(trim(assignment.substr(equals + 1)), "--set " + key, 0, 1e9);
}

void Options::fill_from(const Options& below) {
  const bool says_when_to_stop = has("steps") || has("epochs");
  // A rate that suits one optimizer is far off for another.
  const bool other_optimizer =
      has("optimizer") && below.has("optimizer") && get("optimizer") != below.get("optimizer");
  for (const auto& entry : below.values) {
    if (says_when_to_stop && (entry.first == "steps" || entry.first == "epochs")) continue;
    if (other_optimizer && entry.first == "lr") continue;
    if (other_optimizer && entry.first == "momentum" && get("optimizer") == "muon") continue;
    values.insert(entry);
  }
  sizes.insert(below.sizes.begin(), below.sizes.end());
}

double parse_real(std::string_view text, std::string_view what, double least, double most) {
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size() ||
      !(value >= least && value <= most)) {
    refuse("{} is '{}', and must be a number from {} to {}", what, text, least, most);
  }
  return value;
}

int64_t parse_count(std::string_view text, std::string_view what, int64_t least, int64_t most) {
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size() || value < least || value > most) {
    refuse("{} is '{}', and must be a whole number from {} to {}", what, text, least, most);
  }
  return value;
}

}  // namespace weft
