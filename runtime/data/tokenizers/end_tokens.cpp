#include "runtime/data/tokenizers/end_tokens.h"

#include <algorithm>

#include "runtime/data/tokenizers/sections.h"
#include "runtime/data/tokenizers/tokenizer.h"
#include "runtime/data/tokenizers/tokenizer_files.h"
#include "runtime/files/hub_cache.h"

namespace weft {

std::vector<int32_t> end_tokens(const std::filesystem::path& tokenizer_file_or_folder) {
  const std::filesystem::path file = tokenizer_file(snapshot_in(tokenizer_file_or_folder));
  const Tokenizer tokenizer = Tokenizer::load(file);
  std::vector<int32_t> ids;
  for (const char* name : {kSourceConfig, "config.json", kGenerationConfig}) {
    const nlohmann::json config = json_if_there(file.parent_path() / name);
    // One id or a list. A small model's config.json often has GPT-2's id, left as a default.
    for (const nlohmann::json& id : section_of(config, "eos_token_id")) {
      if (id.is_number_unsigned() && id < tokenizer.size() &&
          std::ranges::count(ids, id.get<int32_t>()) == 0)
        ids.push_back(id.get<int32_t>());
    }
  }
  if (!ids.empty()) return ids;
  const std::string named = named_token(file.parent_path(), "eos_token").value_or("");
  for (const char* token : {named.c_str(), "<|endoftext|>", "</s>"}) {
    if (const std::optional<int32_t> id = tokenizer.id_of(token)) return {*id};
  }
  return {};
}

}  // namespace weft
