// The "post_processor" of a tokenizer.json: the special tokens that go around one text or a pair.
#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "runtime/data/tokenizer.h"

namespace weft {

struct TokenFraming {
  static constexpr int32_t kFirstText = -1, kSecondText = -2;
  struct Item {
    int32_t id;  // A special token's, or one of those two.
    int32_t segment = 0;
  };

  // See Tokenizer::frame().
  Tokenizer::Row frame(std::span<const int32_t> first,
                       std::optional<std::span<const int32_t>> second, int64_t limit) const;

  std::vector<Item> single = {{kFirstText}};
  std::vector<Item> pair = {{kFirstText}, {kSecondText, 1}};
};

TokenFraming read_framing(const nlohmann::json& section, const std::string& name);

// The two usual frames. BERT's pair is [CLS] A [SEP] B [SEP], and RoBERTa's <s> A </s> </s> B </s>.
TokenFraming bert_framing(int32_t start, int32_t separator);
TokenFraming roberta_framing(int32_t start, int32_t separator);

}  // namespace weft
