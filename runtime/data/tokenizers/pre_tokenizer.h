// The "pre_tokenizer" of a tokenizer.json, which cuts a text into words. No token spans two.
#pragma once

#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "runtime/data/tokenizers/pattern.h"

namespace weft {

class PreTokenizer {
 public:
  using TakeWord = std::function<void(std::string_view)>;

  PreTokenizer(const nlohmann::json& section, const std::string& name);

  // Whether the vocabulary spells bytes, as GPT-2's does, and not characters.
  bool byte_level() const { return byte_level_; }
  // `at_start` says that nothing comes before `text`.
  void split(std::string_view text, bool at_start, const TakeWord& take) const {
    split_from(0, text, at_start, take);
  }

 private:
  // Writes `mark` for each space, and perhaps before a piece that does not start with one.
  struct MarkSpaces {
    std::string mark;
    bool before_first = false;
    bool before_others = false;
  };

  // Keeps only what matches.
  struct KeepMatches {
    Pattern pattern;
  };

  void add_byte_level(const nlohmann::json& step, const std::string& name);
  void add_metaspace(const nlohmann::json& step, const std::string& name);
  void add_split(const nlohmann::json& step, const std::string& name);
  void split_from(size_t step, std::string_view text, bool at_start, const TakeWord& take) const;

  // Each works on the pieces that the one before it leaves.
  std::vector<std::variant<Pattern, KeepMatches, MarkSpaces>> steps_;
  bool byte_level_ = false;
};

}  // namespace weft
