// The ids of a model's special tokens, and the files that they come from.
#pragma once

#include <filesystem>
#include <nlohmann/json_fwd.hpp>

#include "runtime/data/tokenizer.h"
#include "runtime/job/job.h"

namespace weft {

// A run's copy of the config.json that it started from.
inline constexpr const char* kSourceConfig = "source_config.json";
inline constexpr const char* kGenerationConfig = "generation_config.json";

// The first of `names` that lies with the job's weights, or else with its tokenizer.
std::optional<std::filesystem::path> find_beside(const Job& job, const Names& names);
// A config.json that merely lies beside a tokenizer need not be a model's.
std::optional<std::filesystem::path> source_config(const Job& job);
// A tokenizer that weft cannot read does not keep the weights from being exported.
std::optional<Tokenizer> readable_tokenizer(const Job& job);
// Of a run on chats.
std::optional<int32_t> learned_turn_end(const Job& job);

// The fields such as eos_token_id for the job's config.json. They are those of the config.json that
// it started from, and failing that the tokenizer's.
nlohmann::json special_token_fields(const Job& job);

// The tokens that end a generated text. generation_config.json may add to config.json's, and a
// run on chats adds the end of a turn.
std::vector<int32_t> end_tokens(const Job& job);

}  // namespace weft
