// Cuts a long text into parts whose ids, one after the other, are those of the whole text.
#pragma once

#include <string>
#include <vector>

#include "runtime/data/tokenizer.h"

namespace weft {

// Many tokenizers treat the start of a text specially, such as by putting a space there. So a part
// starts with a lead, which repeats the end of the part before it, and whose ids are dropped.
struct TextPart {
  std::string text;
  size_t lead_bytes = 0;
};

// Takes as much from the start of `rest` as is safe when more text follows. That may be nothing.
TextPart cut_off_part(const Tokenizer& tokenizer, TextPart& rest);

std::vector<int32_t> encode_part(const Tokenizer& tokenizer, const TextPart& part);

}  // namespace weft
