// The "decoder" of a tokenizer.json, which turns tokens back into text.
#pragma once

#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <span>
#include <string>
#include <vector>

#include "runtime/data/tokenizers/subwords.h"

namespace weft {

class TokenDecoder {
 public:
  // A byte-level vocabulary can be decoded in only one way, so its section is not read.
  TokenDecoder(const nlohmann::json& section, bool byte_level, const std::string& name);

  std::string decode(std::span<const VocabularyEntry* const> tokens) const;

 private:
  bool byte_level_;
  // Each rewrites the list of pieces, which starts as the tokens and is joined at the end.
  std::vector<std::function<void(std::vector<std::string>&)>> steps_;
};

}  // namespace weft
