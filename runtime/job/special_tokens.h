// What a model takes along from the folder that it started from: its tokenizer's files, and the ids
// of its special tokens.
#pragma once

#include <filesystem>
#include <nlohmann/json_fwd.hpp>

#include "runtime/job/job.h"

namespace weft {

// The fields such as eos_token_id for the job's config.json. They are those of the config.json that
// it started from, and failing that the tokenizer's.
nlohmann::json special_token_fields(const Job& job);

// The tokens that end a generated text. generation_config.json may add to config.json's, and a
// run on chats adds the end of a turn.
std::vector<int32_t> end_tokens(const Job& job);

// Gives an export the tokenizer's files, generation_config.json and the chat template that it was
// trained with, and returns their names. Those of another model are set aside as NAME.old.
Names export_tokenizer(const Job& job, const std::filesystem::path& folder);

// Leaves in a run's folder all that the functions above need.
void keep_special_tokens(const Job& job, const std::filesystem::path& run);

}  // namespace weft
