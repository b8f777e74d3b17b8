// The public Tokenizer, and the choice between it and plain bytes.
#pragma once

#include "runtime/data/tokenizer.h"

namespace weft {

inline constexpr int64_t kByteVocabulary = 256;

// The tokenizer at `path`, unless that is empty or the model reads bytes. It does so if it has a
// vocabulary of 256, and the tokenizer has more tokens than that even without its added ones.
std::optional<Tokenizer> tokenizer_for(const std::string& path, int64_t vocabulary);

}  // namespace weft
