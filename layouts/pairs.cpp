#include "layouts/pairs.h"

#include <algorithm>

#include "layouts/messages.h"

namespace weft {

PairList::PairList(std::string_view text, std::string_view what, std::string_view form)
    : text_(text), what_(what) {
  constexpr size_t kLongest = 4096;
  if (text.size() > kLongest) refuse("the {} is longer than {} characters", what, kLongest);
  constexpr std::string_view kSeparators = ",;. \t\r\n";
  constexpr std::string_view kEnds = ":,;. \t\r\n";
  size_t at = 0;
  const auto advance = [&](size_t to) { at = std::min(to, text.size()); };
  const auto word = [&] {
    const size_t begin = at;
    advance(text.find_first_of(kEnds, at));
    return std::string(text.substr(begin, at - begin));
  };
  while (advance(text.find_first_not_of(kSeparators, at)), at < text.size()) {
    Pair pair{.column = at};
    pair.left = word();
    advance(text.find_first_not_of(' ', at));
    if (at < text.size() && text[at] == ':') {
      advance(text.find_first_not_of(' ', at + 1));
      pair.right = word();
    }
    if (pair.left.empty() || pair.right.empty() || (at < text.size() && text[at] == ':')) {
      const size_t end = text.find_first_of(kSeparators, pair.column);
      refuse_at(pair, fmt::format("'{}' is not of the form {}",
                                  text.substr(pair.column, end - pair.column), form));
    }
    pairs_.push_back(std::move(pair));
  }
}

void PairList::refuse_at(const Pair& pair, std::string_view problem) const {
  refuse("in the {}, {}\n  {}\n  {}^", what_, problem, text_, std::string(pair.column, ' '));
}

}  // namespace weft
