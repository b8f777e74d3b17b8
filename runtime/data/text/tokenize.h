// Writes the tokens of a text, or of a folder of texts, in llm.c's format. Neither has to fit in
// memory, and training on the result gives the examples that training on the texts does.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>

#include "layouts/shape.h"
#include "runtime/data/tokenizers/tokenizer.h"

namespace weft {

inline constexpr int64_t kUsualShardTokens = 100'000'000;

struct TokenizeRequest {
  std::filesystem::path texts;
  std::filesystem::path out;
  std::optional<int64_t> shard_tokens = {};  // Giving it makes `out` a folder of shards.
  std::function<void(const std::string&)> note = [](const std::string&) {};
  // The share of the texts that is done, and its tokens.
  std::function<void(double, int64_t)> progress = [](double, int64_t) {};
};

struct Tokenized {
  int64_t tokens = 0;
  int64_t shards = 0;  // Zero if `out` is one file.
};

// `out` is one file if the texts are one, or if they are one split and it ends in .bin. Otherwise,
// and if it is a folder already or ends in a slash, it gets shards such as train_000000.bin.
Tokenized tokenize(const TokenizeRequest& request, const Tokenizer& tokenizer);

}  // namespace weft
