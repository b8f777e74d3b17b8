#include "runtime/data/split_names.h"

#include <algorithm>
#include <array>

#include "layouts/messages.h"
#include "runtime/files/files.h"

namespace weft {
namespace {

Role role_of_word(std::string_view word) {
  if (word.ends_with("set")) word.remove_suffix(3);
  if (word == "train" || word == "training") return Role::train;
  if (word == "test" || word == "testing" || word == "t10k") return Role::test;
  if (word == "val" || word == "valid" || word == "validation" || word == "eval" || word == "dev")
    return Role::validation;
  return Role::unknown;
}

}  // namespace

std::vector<std::string> words_of(std::string_view name) {
  const auto lower = [](char c) { return c >= 'a' && c <= 'z'; };
  const auto upper = [](char c) { return c >= 'A' && c <= 'Z'; };
  std::vector<std::string> words(1);
  for (size_t i = 0; i < name.size(); ++i) {
    const char c = name[i];
    const bool in_word = lower(c) || upper(c) || (c >= '0' && c <= '9') || (c & 0x80) != 0;
    if (!in_word || (i > 0 && upper(c) && lower(name[i - 1]))) words.emplace_back();
    if (in_word) words.back() += lower_case({&c, 1});
  }
  std::erase(words, "");
  return words;
}

Role role_of(std::string_view name) {
  Role role = Role::unknown;
  for (const std::string& word : words_of(name)) {
    if (role_of_word(word) != Role::unknown) role = role_of_word(word);
  }
  return role;
}

std::string family_of(std::string_view name) {
  constexpr std::array<std::string_view, 20> kGeneric = {
      "images", "image", "labels", "label", "x",    "y",    "ubyte", "float", "gz",    "csv",
      "tsv",    "txt",   "bin",    "lmdb",  "nchw", "nhwc", "zst",   "json",  "jsonl", "parquet"};
  std::vector<std::string> words = words_of(name);
  std::erase_if(words, [&](const std::string& word) {
    return role_of_word(word) != Role::unknown || word.starts_with("idx") ||
           std::find(kGeneric.begin(), kGeneric.end(), word) != kGeneric.end();
  });
  return join(words, "-");
}

}  // namespace weft
