// The tokens of one file: llm.c's or nanoGPT's, which are mapped, or plain text.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string>

#include "runtime/data/tokenizers/tokenizer.h"
#include "runtime/files/files.h"

namespace weft {

enum class TextFormat : uint8_t { llm_c, raw_tokens, plain };

// Refuses a file that is none of these.
TextFormat text_format_of(const std::filesystem::path& path);

class TokenFile {
 public:
  // Plain text goes through `tokenizer`, or is read as bytes if that is null.
  TokenFile(const std::filesystem::path& path, const Tokenizer* tokenizer);

  int64_t size() const { return std::ssize(bytes_) / width_; }
  // Refuses a token that is not below `vocabulary`, with its position.
  void read(int64_t first, std::span<int32_t> out, int64_t vocabulary) const;
  // Checks and hashes all of a small file, and pieces of a large one.
  uint64_t survey(int64_t vocabulary, uint64_t seed) const;

 private:
  void read_llm_c_header();

  std::string name_;
  std::unique_ptr<MappedFile> mapping_;
  std::string held_;
  std::string_view bytes_;
  int width_ = 1;
};

// Passes on the tokens of a text file, piece by piece.
void encode_text_file(const std::filesystem::path& path, const Tokenizer& tokenizer,
                      const std::function<void(std::span<const int32_t>)>& take);

}  // namespace weft
