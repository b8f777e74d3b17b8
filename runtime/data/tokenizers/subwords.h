// The two ways of cutting text into the pieces of a vocabulary.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

namespace weft {

using Vocabulary = std::unordered_map<std::string, int32_t>;

// Texts are valid UTF-8.
class Subwords {
 public:
  virtual ~Subwords() = default;
  virtual std::string normalize(std::string_view text) const = 0;
  virtual void encode(std::string_view normalized, std::vector<int32_t>& ids) const = 0;
  // Adds the text of one token to `text`.
  virtual void decode(const std::string& token, bool added, std::string& text) const = 0;
};

struct BpeOptions {
  std::vector<std::pair<std::string, std::string>> merges;
  bool add_prefix_space = false;
};

struct WordPieceOptions {
  std::string unknown;
  std::string continuation;
  int64_t max_word_characters = 0;
  bool clean_text = false;
  bool separate_chinese = false;
  bool strip_accents = false;
  bool lower_case = false;
};

// `name` is for errors.
std::unique_ptr<Subwords> make_bpe(const Vocabulary& vocabulary, const BpeOptions& options,
                                   const std::string& name);
std::unique_ptr<Subwords> make_word_piece(Vocabulary vocabulary, WordPieceOptions options,
                                          const std::string& name);

}  // namespace weft
