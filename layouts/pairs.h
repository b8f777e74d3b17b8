// The syntax that meshes and rules share: `left:right` pairs, separated by , ; . or spaces.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace weft {

struct Pair {
  std::string left;
  std::string right;
  size_t column = 0;
};

class PairList {
 public:
  // `what` is "mesh" or "layout", and `form` is how one pair should look.
  PairList(std::string_view text, std::string_view what, std::string_view form);

  auto begin() const { return pairs_.begin(); }
  auto end() const { return pairs_.end(); }

  // Throws an InputError that shows the text, with a caret under `pair`.
  [[noreturn]] void refuse_at(const Pair& pair, std::string_view problem) const;

 private:
  std::string text_;
  std::string what_;
  std::vector<Pair> pairs_;
};

}  // namespace weft
