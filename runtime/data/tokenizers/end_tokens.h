// The tokens that end a text, for code that has a tokenizer's path and no job.
#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

namespace weft {

// A run's copy of the config.json that it started from.
inline constexpr const char* kSourceConfig = "source_config.json";
inline constexpr const char* kGenerationConfig = "generation_config.json";

// Every eos_token_id in the config.json and generation_config.json beside the tokenizer, once, with
// config.json's first. Failing that the tokenizer's own eos_token, or its <|endoftext|> or </s>,
// or none.
std::vector<int32_t> end_tokens(const std::filesystem::path& tokenizer_file_or_folder);

}  // namespace weft
