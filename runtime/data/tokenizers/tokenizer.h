// Hugging Face's tokenizer.json, for GPT-2's byte-level BPE and BERT's WordPiece.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace weft {

struct SpecialTokens {
  std::optional<int32_t> end_of_text;  // <|endoftext|>
  std::optional<int32_t> cls;          // [CLS]
  std::optional<int32_t> sep;          // [SEP]
  std::optional<int32_t> mask;         // [MASK]
};

// Cheap to copy, and safe to use from several threads.
class Tokenizer {
 public:
  // Takes the file, or a folder that has it. Refuses a kind that it would not reproduce exactly.
  static Tokenizer load(const std::filesystem::path& path);

  // The ids of transformers' tokenizer(text, add_special_tokens=False). Refuses invalid UTF-8.
  std::vector<int32_t> encode(std::string_view text) const;
  // With BPE the pieces of a sequence may be decoded one by one, and may end within a character.
  // An id without a token gives nothing.
  std::string decode(std::span<const int32_t> ids) const;

  // One more than the largest id.
  int64_t size() const;
  const SpecialTokens& special() const;

 private:
  struct Parts;
  explicit Tokenizer(std::shared_ptr<const Parts> parts) : parts_(std::move(parts)) {}

  std::shared_ptr<const Parts> parts_;
};

// Writes the tokens of a text file, gzipped or not, as a token file in llm.c's format, and gives
// their number. Neither file has to fit in memory.
int64_t tokenize_file(const std::filesystem::path& text, const Tokenizer& tokenizer,
                      const std::filesystem::path& out);

}  // namespace weft
