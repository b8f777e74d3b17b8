// Text to token ids and back, as Hugging Face's tokenizers do it. docs/tokenizers.md is its manual.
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

// BERT's special tokens, where the vocabulary has them.
struct SpecialTokens {
  std::optional<int32_t> cls;   // [CLS]
  std::optional<int32_t> sep;   // [SEP]
  std::optional<int32_t> mask;  // [MASK]
};

// Cheap to copy, and safe to use from several threads.
class Tokenizer {
 public:
  // Takes a tokenizer's file, or a model's folder. Throws InputError for a kind that it would not
  // reproduce exactly.
  static Tokenizer load(const std::filesystem::path& path);

  // The ids of transformers' tokenizer(text, add_special_tokens=False). Refuses invalid UTF-8.
  std::vector<int32_t> encode(std::string_view text) const;
  // The ids of tokenizer(text): with the special tokens that go around a text, such as <s>.
  std::vector<int32_t> encode_framed(std::string_view text) const;
  // Frames one text or a pair, as encode() gave them, and cuts them so that all fit `limit`:
  // tokenizer(first, second, truncation=True, max_length=limit).
  struct Row {
    std::vector<int32_t> ids;
    std::vector<int32_t> segments;  // transformers' token_type_ids.
  };
  Row frame(std::span<const int32_t> first, std::optional<std::span<const int32_t>> second,
            int64_t limit) const;
  // The text, special tokens included. Bytes that make no whole character come out as U+FFFD, and
  // a space at the start may be dropped, so decode a sequence whole and not token by token.
  // An id without a token gives nothing.
  std::string decode(std::span<const int32_t> ids) const;

  // One more than the largest id.
  int64_t size() const;
  int64_t size_without_added() const;
  // Takes a token as the vocabulary spells it. Searches the whole vocabulary, so keep the answer.
  std::optional<int32_t> id_of(std::string_view token) const;
  // Whether transformers' skip_special_tokens would leave this id out.
  bool is_special(int32_t id) const;
  const SpecialTokens& special() const;

 private:
  struct Parts;
  explicit Tokenizer(std::shared_ptr<const Parts> parts) : parts_(std::move(parts)) {}

  std::shared_ptr<const Parts> parts_;
};

}  // namespace weft
