#include "runtime/data/passed_over.h"

#include <algorithm>

#include "layouts/messages.h"
#include "runtime/data/tokenizers/unicode.h"
#include "runtime/files/files.h"

namespace weft {

std::string shown(std::string_view name) {
  const bool plain = valid_utf8_prefix(name) == name.size() &&
                     std::ranges::none_of(name, [](uint8_t byte) { return byte < ' '; });
  return plain && name.size() <= 300 ? std::string(name) : printable(name, 300);
}

std::string list_paths(const std::vector<std::filesystem::path>& paths,
                       const std::filesystem::path& root) {
  constexpr int64_t kMostListed = 12;
  const std::string start = (root / "").string();
  const int64_t hidden = std::ssize(paths) - kMostListed;
  Names names;
  for (int64_t i = 0; i < std::ssize(paths); ++i) {
    if (hidden > 1 && i == kMostListed - 1) {
      names.push_back(fmt::format("{} more", format_count(hidden)));
      i += hidden;
    }
    const std::string& path = paths[i].native();
    names.push_back(shown(
        path.size() > start.size() && path.starts_with(start) ? path.substr(start.size()) : path));
  }
  return join(names);
}

void PassedOver::add(const std::filesystem::path& path, std::string_view why) {
  constexpr int64_t kMostNamed = 10;
  Group& group = groups_[std::string(why)];
  if (++group.count <= kMostNamed) group.first.push_back(path);
}

Names PassedOver::notes(const std::filesystem::path& root) const {
  Names notes;
  for (const auto& [why, group] : groups_) {
    const int64_t more = group.count - std::ssize(group.first);
    notes.push_back(fmt::format("Passed over {}{}: {}.", list_paths(group.first, root),
                                more > 0 ? fmt::format(" and {} more", format_count(more)) : "",
                                why));
  }
  return notes;
}

std::string split_note(std::string_view split, const std::vector<std::filesystem::path>& paths,
                       const std::filesystem::path& root) {
  return fmt::format("The {} is {}{}.", split,
                     paths.size() > 1 ? format_count(std::ssize(paths)) + " files: " : "",
                     list_paths(paths, root));
}

}  // namespace weft
