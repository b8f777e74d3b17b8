// Hugging Face's tokenizers of two kinds: GPT-2's byte-level BPE and BERT's WordPiece.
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
  std::optional<int32_t> cls;   // [CLS]
  std::optional<int32_t> sep;   // [SEP]
  std::optional<int32_t> mask;  // [MASK]
};

// Cheap to copy, and safe to use from several threads.
class Tokenizer {
 public:
  // Takes a file that find_tokenizer gives, or its folder. Refuses a kind that it would not
  // reproduce exactly.
  static Tokenizer load(const std::filesystem::path& path);

  // The ids of transformers' tokenizer(text, add_special_tokens=False). Refuses invalid UTF-8.
  std::vector<int32_t> encode(std::string_view text) const;
  // With BPE the pieces of a sequence may be decoded one by one, and may end within a character.
  // An id without a token gives nothing.
  std::string decode(std::span<const int32_t> ids) const;

  // One more than the largest id.
  int64_t size() const;
  int64_t size_without_added() const;
  std::optional<int32_t> id_of(std::string_view token) const;
  const SpecialTokens& special() const;

 private:
  struct Parts;
  explicit Tokenizer(std::shared_ptr<const Parts> parts) : parts_(std::move(parts)) {}

  std::shared_ptr<const Parts> parts_;
};

inline constexpr int64_t kByteVocabulary = 256;

// The tokenizer at `path`, unless that is empty or the model reads bytes. It does so if it has a
// vocabulary of 256, and the tokenizer has more tokens than that even without its added ones.
std::optional<Tokenizer> tokenizer_for(const std::string& path, int64_t vocabulary);

}  // namespace weft
