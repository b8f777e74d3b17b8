// The lengths on which a task's fields, its data and its model must agree.
#pragma once

#include <algorithm>

#include "runtime/data/optional_key.h"

namespace weft {

// How many of a text's tokens BERT masks, or T5 hides: 15%, and at least one.
inline int64_t masked_among(int64_t tokens) {
  return std::max<int64_t>((tokens * 15 + 50) / 100, 1);
}

// The most tokens of an encoder-decoder's target.
inline int64_t target_context_of(const Sizes& sizes) {
  const int64_t own = count_if_any(sizes, "target_context");
  return own > 0 ? own : sizes.count("context");
}

}  // namespace weft
