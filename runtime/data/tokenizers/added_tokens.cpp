#include "runtime/data/tokenizers/added_tokens.h"

#include <utf8proc.h>

#include "runtime/data/tokenizers/unicode.h"

namespace weft {
namespace {

bool is_in_word(char32_t character) {
  const utf8proc_category_t category = utf8proc_category(static_cast<int32_t>(character));
  return (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NL) ||
         category == UTF8PROC_CATEGORY_PC;
}

bool touches_word(std::string_view before, std::string_view after) {
  return (!before.empty() && is_in_word(take_last_character(before))) ||
         (!after.empty() && is_in_word(take_character(after)));
}

}  // namespace

void AddedTokens::add(AddedToken token) {
  if (token.text.empty()) return;
  const auto first = static_cast<uint8_t>(token.text[0]);
  by_first_byte_[first].push_back(std::move(token));
}

const AddedToken* AddedTokens::longest_at(std::string_view text) const {
  const AddedToken* longest = nullptr;
  for (const AddedToken& token : by_first_byte_[static_cast<uint8_t>(text[0])]) {
    if (text.starts_with(token.text) &&
        (longest == nullptr || token.text.size() > longest->text.size()))
      longest = &token;
  }
  return longest;
}

void AddedTokens::split(std::string_view text, std::vector<int32_t>& ids,
                        const std::function<void(std::string_view)>& plain) const {
  size_t start = 0;
  for (size_t at = 0; at < text.size();) {
    if (by_first_byte_[static_cast<uint8_t>(text[at])].empty()) {
      ++at;
      continue;
    }
    const AddedToken* token = longest_at(text.substr(at));
    const size_t found = at;
    at += token == nullptr ? 1 : token->text.size();
    if (token == nullptr ||
        (token->single_word && touches_word(text.substr(0, found), text.substr(at))))
      continue;
    std::string_view before = text.substr(start, found - start);
    if (token->strip_left) before = without_last_spaces(before);
    if (!before.empty()) plain(before);
    ids.push_back(token->id);
    if (token->strip_right) at = text.size() - without_first_spaces(text.substr(at)).size();
    start = at;
  }
  if (start < text.size()) plain(text.substr(start));
}

}  // namespace weft
