// Tells the user which files a data set reads, and which it leaves out and why.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "layouts/shape.h"

namespace weft {

// A name from the user's files as it may be printed: control characters and stray bytes are
// escaped.
std::string shown(std::string_view name);

// "a.txt, b.txt, c.txt". Paths below `root` lose that start, and a long list loses its middle.
std::string list_paths(const std::vector<std::filesystem::path>& paths,
                       const std::filesystem::path& root);

class PassedOver {
 public:
  // `why` says what it is, such as "empty".
  void add(const std::filesystem::path& path, std::string_view why);
  // A sentence for each reason.
  Names notes(const std::filesystem::path& root) const;

 private:
  struct Group {
    std::vector<std::filesystem::path> first;
    int64_t count = 0;
  };
  std::map<std::string, Group> groups_;
};

// "The training split is a.txt, b.txt."
std::string split_note(std::string_view split, const std::vector<std::filesystem::path>& paths,
                       const std::filesystem::path& root);

}  // namespace weft
