// Tokens such as [MASK], which are found in a text before the rest of it is cut into pieces.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace weft {

struct AddedToken {
  std::string text;
  int32_t id = 0;
  bool single_word = false;  // Does not count within a word.
  bool strip_left = false;   // Swallows the spaces on that side.
  bool strip_right = false;
};

class AddedTokens {
 public:
  void add(AddedToken token);

  // In the order of the text, adds the tokens' ids to `ids` and passes what lies between to
  // `plain`.
  void split(std::string_view text, std::vector<int32_t>& ids,
             const std::function<void(std::string_view)>& plain) const;

 private:
  const AddedToken* longest_at(std::string_view text) const;

  std::array<std::vector<AddedToken>, 256> by_first_byte_;
};

}  // namespace weft
