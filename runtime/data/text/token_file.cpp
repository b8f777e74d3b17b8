#include "runtime/data/text/token_file.h"

#include <algorithm>
#include <cstring>

#include "layouts/messages.h"

namespace weft {

void TokenFile::read(int64_t first, std::span<int32_t> out, int64_t vocabulary) const {
  const int width = layout.width;
  const int spare = 64 - 8 * width;
  std::string stored = bytes.read(layout.offset + first * width, std::ssize(out) * width);
  stored.append(8, '\0');  // Each token is loaded as 8 bytes, and the spare ones are shifted out.
  for (int64_t i = 0; i < std::ssize(out); ++i) {
    uint64_t bits = 0;
    std::memcpy(&bits, &stored[i * width], sizeof bits);
    bits = layout.big_endian ? __builtin_bswap64(bits) : bits << spare;
    const int64_t token = layout.is_signed || width == 8 ? static_cast<int64_t>(bits) >> spare
                                                         : static_cast<int64_t>(bits >> spare);
    if (token < 0 || token >= vocabulary) {
      refuse(
          "{}: token {} at position {} is outside the model's vocabulary of {}. Use the model's "
          "own tokenizer, or a larger --set vocab=N{}",
          bytes.name(), token, first + i, vocabulary,
          is_raw ? fmt::format(". It has no header, and was read as {}-bit tokens; --token-type "
                               "changes that",
                               8 * width)
                 : "");
    }
    out[i] = static_cast<int32_t>(token);
  }
}

// Checkpoints hold this hash, so it must stay as it is.
uint64_t TokenFile::survey(int64_t vocabulary, uint64_t seed) const {
  constexpr int64_t kBlock = 1 << 16;
  constexpr int64_t kMostBlocks = 256;
  const int64_t blocks = (size() + kBlock - 1) / kBlock;
  const int64_t sampled = std::min(blocks, kMostBlocks);
  std::vector<int32_t> tokens;
  uint64_t hash = seed + size();
  for (int64_t i = 0; i < sampled; ++i) {
    const int64_t first = i * blocks / sampled * kBlock;
    tokens.resize(std::min(sampled < blocks ? kBlock / 16 : kBlock, size() - first));
    read(first, tokens, vocabulary);
    hash = hash_bytes(bytes_of(tokens), hash);
  }
  return hash;
}

}  // namespace weft
