#include "runtime/job/kept_files.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "layouts/error.h"
#include "runtime/data/tokenizers/chat.h"
#include "runtime/data/tokenizers/tokenizer.h"
#include "runtime/data/tokenizers/tokenizer_files.h"
#include "runtime/files/files.h"
#include "runtime/files/json.h"
#include "runtime/job/special_tokens.h"

namespace weft {
namespace {

namespace fs = std::filesystem;

constexpr const char* kChatTemplate = "chat_template.jinja";
constexpr std::array kBesideTokenizer = {"tokenizer_config.json",
                                         "special_tokens_map.json",
                                         "added_tokens.json",
                                         "vocab.json",
                                         "merges.txt",
                                         "vocab.txt",
                                         "tokenizer.model",
                                         "spiece.model",
                                         kChatTemplate,
                                         "chat_template.json"};

// A model of bytes passes over a tokenizer with more tokens than it has.
bool ignores_tokenizer(const Job& job) try {
  return job.sizes().count("vocab") == kByteVocabulary &&
         !tokenizer_for(job.settings().tokenizer, kByteVocabulary);
} catch (const InputError&) {
  return false;
}

bool copy_if_there(const fs::path& from, const fs::path& to) {
  if (std::error_code absent; !fs::exists(from, absent)) return false;
  write_whole_file(to, read_whole_file(from, kMaxJsonBytes));
  return true;
}

Names copy_tokenizer(const Job& job, const fs::path& folder) {
  Names names;
  if (const auto path = find_beside(job, {kGenerationConfig});
      path && copy_if_there(*path, folder / kGenerationConfig)) {
    names.emplace_back(kGenerationConfig);
  }
  if (job.settings().tokenizer.empty() || ignores_tokenizer(job)) return names;
  const fs::path source = tokenizer_file(job.settings().tokenizer);
  if (source.filename() == "vocab.json" || source.filename() == "vocab.txt") {
    // That of an earlier export would be read in their place.
    if (std::error_code error; !fs::equivalent(source.parent_path() / ".", folder, error))
      fs::remove(folder / "tokenizer.json", error);
  } else if (copy_if_there(source, folder / "tokenizer.json")) {
    names.emplace_back("tokenizer.json");
  }
  for (const char* name : kBesideTokenizer) {
    if (copy_if_there(source.parent_path() / name, folder / name)) names.emplace_back(name);
  }
  return names;
}

// Another model's chat template or end tokens would be taken for this one's.
void set_aside_all_but(const Names& written, const fs::path& folder) {
  Names names(kBesideTokenizer.begin(), kBesideTokenizer.end());
  names.emplace_back(kGenerationConfig);
  for (const std::string& name : names) {
    std::error_code absent;
    if (std::ranges::count(written, name) == 0)
      fs::rename(folder / name, folder / (name + ".old"), absent);
  }
}

}  // namespace

Names export_tokenizer(const Job& job, const fs::path& folder) {
  Names names = copy_tokenizer(job, folder);
  const auto add = [&](const char* name, const std::string& text) {
    write_whole_file(folder / name, text);
    if (std::ranges::count(names, name) == 0) names.emplace_back(name);
  };
  if (const auto tokenizer = learned_turn_end(job) ? readable_tokenizer(job) : std::nullopt) {
    const std::optional<fs::path> source = find_beside(job, {kGenerationConfig});
    nlohmann::json generation = source ? read_json(*source) : special_token_fields(job);
    generation["eos_token_id"] = end_tokens(job);
    add(kGenerationConfig, generation.dump(2) + "\n");
    const std::string plain =
        ChatFormat::load(job.settings().tokenizer, *tokenizer).stand_in_template();
    if (!plain.empty()) add(kChatTemplate, plain);
  }
  if (!names.empty() && !job.settings().tokenizer.empty()) set_aside_all_but(names, folder);
  return names;
}

void keep_special_tokens(const Job& job, const fs::path& run) {
  // A resumed run has its copies, and their source may be gone.
  if (std::error_code absent;
      job.settings().tokenizer.empty() || fs::exists(job.settings().tokenizer, absent))
    copy_tokenizer(job, run);
  if (const std::optional<fs::path> config = source_config(job))
    copy_if_there(*config, run / kSourceConfig);
}

}  // namespace weft
