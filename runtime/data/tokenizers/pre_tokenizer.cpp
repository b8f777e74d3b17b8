#include "runtime/data/tokenizers/pre_tokenizer.h"

#include "runtime/data/tokenizers/sections.h"
#include "runtime/data/tokenizers/unicode.h"

namespace weft {

PreTokenizer::PreTokenizer(const nlohmann::json& section, const std::string& name) {
  constexpr size_t kMaxSteps = 64;  // split_from() recurses once for each.
  for (const nlohmann::json& step : steps_of(section, "pretokenizers")) {
    const std::string type = step_type(step);
    if (byte_level_) refuse_tokenizer(name, "pre_tokenizer", type + " after ByteLevel");
    if (steps_.size() > kMaxSteps) refuse_tokenizer(name, "pre_tokenizer", "over 64 steps");
    if (type == "ByteLevel") {
      add_byte_level(step, name);
    } else if (type == "Metaspace") {
      add_metaspace(step, name);
    } else if (type == "Split") {
      add_split(step, name);
    } else if (type == "WhitespaceSplit") {
      steps_.emplace_back(KeepMatches{Pattern(R"(\S+)", name)});
    } else if (type == "Digits") {
      const bool one_by_one = field_or(step, "individual_digits", false);
      steps_.emplace_back(Pattern(one_by_one ? R"(\p{N})" : R"(\p{N}+)", name));
    } else {
      refuse_tokenizer(name, "pre_tokenizer", type);
    }
  }
}

void PreTokenizer::add_byte_level(const nlohmann::json& step, const std::string& name) {
  constexpr const char* kGpt2Words =
      R"('(?:[stmd]|re|ve|ll)| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";
  byte_level_ = true;
  if (field_or(step, "add_prefix_space", false)) steps_.emplace_back(MarkSpaces{" ", true, true});
  if (field_or(step, "use_regex", true)) steps_.emplace_back(Pattern(kGpt2Words, name));
}

void PreTokenizer::add_metaspace(const nlohmann::json& step, const std::string& name) {
  const std::string scheme = prepend_scheme_of(step, name);
  const auto mark = step.at("replacement").get<std::string>();
  if (mark != kSpaceMark) refuse_tokenizer(name, "Metaspace replacement", mark);
  steps_.emplace_back(MarkSpaces{mark, scheme != "never", scheme == "always"});
  if (field_or(step, "split", true)) steps_.emplace_back(Pattern(mark + "[^" + mark + "]*", name));
}

void PreTokenizer::add_split(const nlohmann::json& step, const std::string& name) {
  const auto behavior = step.at("behavior").get<std::string>();
  if (behavior != "Isolated") refuse_tokenizer(name, "Split behavior", behavior);
  const nlohmann::json& pattern = step.at("pattern");
  if (!pattern.contains("Regex")) refuse_tokenizer(name, "Split pattern", pattern.dump());
  steps_.emplace_back(Pattern(pattern.at("Regex").get<std::string>(), name));
}

void PreTokenizer::split_from(size_t step, std::string_view text, bool at_start,
                              const TakeWord& take) const {
  if (text.empty()) return;
  if (step == steps_.size()) return take(text);
  if (const auto* spaces = std::get_if<MarkSpaces>(&steps_[step])) {
    std::string marked = with_replaced(text, " ", spaces->mark);
    if ((at_start ? spaces->before_first : spaces->before_others) &&
        !marked.starts_with(spaces->mark))
      marked.insert(0, spaces->mark);
    return split_from(step + 1, marked, at_start, take);
  }
  // With a bare pattern, both the matches and what lies between them are pieces.
  const auto* only = std::get_if<KeepMatches>(&steps_[step]);
  const Pattern& pattern = only != nullptr ? only->pattern : std::get<Pattern>(steps_[step]);
  for (size_t at = 0; at < text.size();) {
    const auto [begin, end] = pattern.find(text, at);
    if (only == nullptr)
      split_from(step + 1, text.substr(at, begin - at), at_start && at == 0, take);
    split_from(step + 1, text.substr(begin, end - begin), at_start && begin == 0, take);
    at = end;
  }
}

}  // namespace weft
