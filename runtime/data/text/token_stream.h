// The tokens of many files, one after the other.
#pragma once

#include <optional>

#include "runtime/data/text/text_files.h"
#include "runtime/data/text/token_file.h"
#include "runtime/data/tokenizers/tokenizer.h"

namespace weft {

class TokenStream {
 public:
  // With `verbatim`, texts keep their byte-order marks, and as bytes they are not converted.
  TokenStream(int64_t vocabulary, std::string token_type, bool verbatim)
      : vocabulary_(vocabulary), token_type_(std::move(token_type)), verbatim_(verbatim) {}

  // Takes texts, or else token files, and gives the new length. Without a tokenizer, a text's
  // tokens are its bytes.
  int64_t append(const std::vector<TextFile>& files, const std::optional<Tokenizer>& tokenizer);

  // Safe to call from several threads.
  void read(int64_t first, std::span<int32_t> out) const;
  uint64_t fingerprint() const { return fingerprint_; }
  bool dropped_a_mark() const { return dropped_a_mark_; }

 private:
  void add(TokenFile file);
  TokenFile text_as_bytes(const std::filesystem::path& path) const;

  int64_t vocabulary_;
  std::string token_type_;
  bool verbatim_;
  std::vector<TokenFile> files_;
  std::vector<int64_t> starts_ = {0};  // Of each file in the stream, and the stream's end.
  int64_t bytes_in_memory_ = 0;
  uint64_t fingerprint_ = 0;
  bool dropped_a_mark_ = false;
};

}  // namespace weft
