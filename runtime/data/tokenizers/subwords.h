// The three ways of cutting text into the pieces of a vocabulary.
#pragma once

#include <cstdint>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace weft {

using Vocabulary = std::unordered_map<std::string, int32_t>;

struct VocabularyEntry {
  std::string text;  // As the vocabulary spells it. Empty for an id without a token.
  bool added = false;
  bool special = false;
};

// Texts are valid UTF-8.
class Subwords {
 public:
  virtual ~Subwords() = default;
  virtual std::string normalize(std::string_view text) const = 0;
  // `at_start` is false for what follows an added token.
  virtual void encode(std::string_view normalized, bool at_start,
                      std::vector<int32_t>& ids) const = 0;
  virtual std::string decode(std::span<const VocabularyEntry* const> tokens) const = 0;
};

// `file` is a tokenizer.json, and `name` is for errors.
std::unique_ptr<Subwords> make_bpe(const Vocabulary& vocabulary, const nlohmann::json& file,
                                   const std::string& name);
std::unique_ptr<Subwords> make_unigram(const Vocabulary& vocabulary, const nlohmann::json& file,
                                       const std::string& name);
std::unique_ptr<Subwords> make_word_piece(Vocabulary vocabulary, const nlohmann::json& file,
                                          const std::string& name);

}  // namespace weft
