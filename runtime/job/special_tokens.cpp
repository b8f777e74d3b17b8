#include "runtime/job/special_tokens.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "layouts/error.h"
#include "runtime/data/tokenizers/tokenizer.h"
#include "runtime/data/tokenizers/tokenizer_files.h"
#include "runtime/files/files.h"
#include "runtime/files/json.h"

namespace weft {
namespace {

namespace fs = std::filesystem;

// A run's copy of the config.json that it started from.
constexpr const char* kSourceConfig = "source_config.json";
constexpr const char* kGenerationConfig = "generation_config.json";

// The first of `names` that lies with the job's weights, or else with its tokenizer.
std::optional<fs::path> find_beside(const Job& job, const Names& names) {
  std::vector<fs::path> folders;
  if (const std::string& init = job.settings().init; !init.empty())
    folders.push_back(run_folder_of(init).value_or(init));
  if (const fs::path tokenizer = job.settings().tokenizer; !tokenizer.empty())
    folders.push_back(fs::is_directory(tokenizer) ? tokenizer : tokenizer.parent_path());
  for (const fs::path& folder : folders) {
    for (const std::string& name : names) {
      if (std::error_code absent; fs::exists(folder / name, absent)) return folder / name;
    }
  }
  return std::nullopt;
}

// A config.json that merely lies beside a tokenizer need not be a model's.
std::optional<fs::path> source_config(const Job& job) try {
  const std::optional<fs::path> path = find_beside(job, {kSourceConfig, "config.json"});
  return path && read_json(*path).contains("model_type") ? path : std::nullopt;
} catch (const InputError&) {
  return std::nullopt;
}

// A tokenizer that weft cannot read does not keep the weights from being exported.
std::optional<Tokenizer> readable_tokenizer(const Job& job) try {
  return tokenizer_for(job.settings().tokenizer, job.sizes().count("vocab"));
} catch (const InputError&) {
  return std::nullopt;
}

// A field is one id or a list. A small model's config.json often has GPT-2's ids, left as defaults.
std::vector<int32_t> ids_in(const nlohmann::json& field, const Job& job) {
  std::vector<int32_t> ids;
  for (const nlohmann::json& id : field) {
    if (id.is_number_integer() && id >= 0 && id.get<double>() < job.sizes().real("vocab"))
      ids.push_back(id.get<int32_t>());
  }
  return ids;
}

bool copy_if_there(const fs::path& from, const fs::path& to) {
  if (std::error_code absent; !fs::exists(from, absent)) return false;
  AtomicFile file(to);
  file.append(read_whole_file(from, kMaxJsonBytes));
  file.commit();
  return true;
}

}  // namespace

nlohmann::json special_token_fields(const Job& job) {
  nlohmann::json fields = {{"bos_token_id", nullptr}, {"eos_token_id", nullptr}};
  if (!job.sizes().values().contains("vocab")) return fields;
  if (const std::optional<fs::path> path = source_config(job)) {
    const nlohmann::json config = read_json(*path);
    for (const auto& [key, value] : config.items()) {
      if (key.ends_with("_token_id") && !ids_in(value, job).empty()) fields[key] = value;
    }
  }
  if (!fields["eos_token_id"].is_null()) return fields;
  const std::optional<Tokenizer> tokenizer = readable_tokenizer(job);
  if (!tokenizer) return fields;
  const fs::path folder = tokenizer_file(job.settings().tokenizer).parent_path();
  for (const std::string role : {"bos_token", "eos_token", "pad_token"}) {
    const std::optional<int32_t> id = tokenizer->id_of(
        named_token(folder, role.c_str()).value_or(role == "pad_token" ? "" : "<|endoftext|>"));
    if (id && fields.value(role + "_id", nlohmann::json()).is_null()) fields[role + "_id"] = *id;
  }
  return fields;
}

std::vector<int32_t> end_tokens(const Job& job) {
  std::vector<int32_t> ids = ids_in(special_token_fields(job)["eos_token_id"], job);
  if (const std::optional<fs::path> path = find_beside(job, {kGenerationConfig})) {
    for (const int32_t id : ids_in(read_json(*path)["eos_token_id"], job))
      if (std::ranges::count(ids, id) == 0) ids.push_back(id);
  }
  return ids;
}

Names copy_tokenizer(const Job& job, const fs::path& folder) {
  Names names;
  if (const auto path = find_beside(job, {kGenerationConfig});
      path && copy_if_there(*path, folder / kGenerationConfig)) {
    names.emplace_back(kGenerationConfig);
  }
  if (job.settings().tokenizer.empty()) return names;
  const fs::path source = tokenizer_file(job.settings().tokenizer);
  if (source.filename() == "vocab.json" || source.filename() == "vocab.txt") {
    // That of an earlier export would be read in their place.
    if (std::error_code error; !fs::equivalent(source.parent_path() / ".", folder, error))
      fs::remove(folder / "tokenizer.json", error);
  } else if (copy_if_there(source, folder / "tokenizer.json")) {
    names.emplace_back("tokenizer.json");
  }
  for (const char* name : {"tokenizer_config.json", "special_tokens_map.json", "added_tokens.json",
                           "vocab.json", "merges.txt", "vocab.txt", "tokenizer.model",
                           "spiece.model", "chat_template.jinja", "chat_template.json"}) {
    if (copy_if_there(source.parent_path() / name, folder / name)) names.emplace_back(name);
  }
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
