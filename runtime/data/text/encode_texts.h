// Tokenizes text files on all cores, without holding them in memory.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "runtime/data/tokenizers/tokenizer.h"

namespace weft {

struct EncodedPiece {
  size_t file = 0;
  int64_t file_bytes = 0;  // How many of that file's bytes it stands for.
  std::string tokens;      // Little-endian, of token_width() bytes each.
};

inline int token_width(const Tokenizer& tokenizer) { return tokenizer.size() <= 65536 ? 2 : 4; }

// Calls `take` on this thread with the pieces in their order. Each file has at least one.
void encode_texts(const std::vector<std::filesystem::path>& files, const Tokenizer& tokenizer,
                  const std::function<void(const EncodedPiece&)>& take,
                  bool keeps_byte_order_marks = false);

}  // namespace weft
