// What a model learns from its data.
#pragma once

#include <cstdint>

namespace weft {

enum class Objective : uint8_t {
  classify_images,
  next_token,     // Example i is tokens i * context to (i + 1) * context inclusive.
  masked_tokens,  // As in BERT: 15% of the positions of each example are predicted.
  text_to_text,   // As in T5: a target from a source.
};

}  // namespace weft
