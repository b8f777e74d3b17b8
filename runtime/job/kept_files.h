// The files that runs and exports take along from the folder that the model started from.
#pragma once

#include <filesystem>

#include "runtime/job/job.h"

namespace weft {

// Gives an export the tokenizer's files, generation_config.json and the chat template that it was
// trained with, and returns their names. Those of another model are set aside as NAME.old.
Names export_tokenizer(const Job& job, const std::filesystem::path& folder);

// Leaves in a run's folder all that export_tokenizer() and special_tokens.h need.
void keep_special_tokens(const Job& job, const std::filesystem::path& run);

}  // namespace weft
