#include "runtime/data/class_names.h"

#include <utf8proc.h>

#include <algorithm>
#include <map>
#include <memory>

#include "layouts/messages.h"
#include "runtime/data/passed_over.h"
#include "runtime/data/split_names.h"

namespace weft {
namespace {

// The same for names that differ only in case, accents, spaces, dashes, underscores or a last s.
std::string twin_key(const std::string& name) {
  uint8_t* folded = nullptr;
  const auto length = utf8proc_map(
      reinterpret_cast<const uint8_t*>(name.data()), std::ssize(name), &folded,
      static_cast<utf8proc_option_t>(UTF8PROC_COMPAT | UTF8PROC_DECOMPOSE | UTF8PROC_CASEFOLD |
                                     UTF8PROC_IGNORE | UTF8PROC_STRIPMARK));
  const std::unique_ptr<uint8_t, void (*)(void*)> owner(folded, std::free);
  std::string key = length < 0 ? name : std::string(folded, folded + length);
  std::erase_if(key, [](char c) { return c == ' ' || c == '_' || c == '-' || c == '.'; });
  if (key.size() > 3 && key.ends_with('s')) key.pop_back();
  return key;
}

}  // namespace

bool is_class_number(const std::string& name) {
  return !name.empty() && name.find_first_not_of("0123456789") == std::string::npos &&
         name.size() - std::min(name.find_first_not_of('0'), name.size()) <= 3;
}

ClassNumbers number_classes(const std::vector<std::string>& names,
                            const std::vector<std::string>& known, const std::string& where) {
  ClassNumbers result;
  if (known.empty() && std::all_of(names.begin(), names.end(), is_class_number)) {
    for (const std::string& name : names) result.labels.push_back(std::stoi(name));
    return result;
  }
  result.names = known.empty() ? names : known;
  if (known.empty()) std::sort(result.names.begin(), result.names.end());
  std::map<std::string_view, int32_t> numbers;
  for (size_t label = 0; label < result.names.size(); ++label)
    numbers.emplace(result.names[label], label);
  for (const std::string& name : names) {
    const auto found = numbers.find(name);
    if (found == numbers.end())
      refuse("{} has the class '{}', which the training data does not. {}", where, name,
             suggest(name, known));
    result.labels.push_back(found->second);
  }
  return result;
}

std::vector<std::string> describe_classes(const std::vector<int32_t>& labels,
                                          const std::vector<std::string>& names) {
  constexpr int64_t kMostListed = 100;
  constexpr size_t kMostNotes = 10;
  std::vector<int64_t> counts(std::max<size_t>(std::ranges::max(labels) + 1, names.size()));
  for (const int32_t label : labels) ++counts[label];
  const auto counted = [&](size_t label) {
    return fmt::format("{} ({})", names.empty() ? std::to_string(label) : shown(names[label]),
                       format_count(counts[label]));
  };
  Names listed;
  for (int64_t label = 0; label < std::min(std::ssize(counts), kMostListed); ++label)
    listed.push_back(counted(label));
  if (std::ssize(counts) > kMostListed) {
    const auto [least, most] = std::minmax_element(counts.begin() + kMostListed, counts.end());
    listed.push_back(fmt::format("and {} more with {} to {} each",
                                 format_count(std::ssize(counts) - kMostListed),
                                 format_count(*least), format_count(*most)));
  }
  Names notes = {fmt::format("{} examples are in {} class{}: {}.", format_count(std::ssize(labels)),
                             format_count(std::ssize(counts)), counts.size() > 1 ? "es" : "",
                             join(listed))};
  if (std::ranges::count(counts, 0) + 1 == std::ssize(counts)) {
    notes.emplace_back("Warning: all examples are of one class.");
  } else if (!names.empty() && std::ranges::none_of(names, [](auto& name) {
               return role_of(name) == Role::unknown;
             })) {
    notes.emplace_back(
        "Warning: the classes are named like splits. Each split needs a folder for each class.");
  }
  std::map<std::string, size_t> by_key;
  for (size_t label = 0; label < names.size() && notes.size() < kMostNotes; ++label) {
    const auto [twin, is_new] = by_key.emplace(twin_key(names[label]), label);
    if (is_new) continue;
    notes.push_back(fmt::format(
        "Warning: the classes {} and {} have nearly the same name. If they are one, rename it.",
        counted(twin->second), counted(label)));
  }
  return notes;
}

}  // namespace weft
