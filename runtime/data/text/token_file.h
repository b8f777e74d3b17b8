// The tokens of one file, by position.
#pragma once

#include <span>

#include "runtime/data/text/token_formats.h"

namespace weft {

struct TokenFile {
  int64_t size() const { return (bytes.size() - layout.offset) / layout.width; }
  // Refuses a token that is not below `vocabulary`, with its position.
  void read(int64_t first, std::span<int32_t> out, int64_t vocabulary) const;
  // Checks and hashes all of a small file, and pieces of a large one.
  uint64_t survey(int64_t vocabulary, uint64_t seed) const;

  StoredBytes bytes;
  TokenLayout layout;
  bool is_raw = false;  // Its width is only assumed, and so may be what is wrong.
};

}  // namespace weft
