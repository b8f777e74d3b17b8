#include "runtime/job/special_tokens.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "layouts/error.h"
#include "runtime/data/records/record_data.h"
#include "runtime/data/tokenizers/tokenizer.h"
#include "runtime/data/tokenizers/tokenizer_files.h"
#include "runtime/files/files.h"
#include "runtime/files/json.h"
#include "runtime/job/provenance.h"

namespace weft {
namespace {

namespace fs = std::filesystem;

// A field is one id or a list. A small model's config.json often has GPT-2's ids, left as defaults.
std::vector<int32_t> ids_in(const nlohmann::json& field, const Job& job) {
  std::vector<int32_t> ids;
  for (const nlohmann::json& id : field) {
    if (id.is_number_integer() && id >= 0 && id.get<double>() < job.sizes().real("vocab"))
      ids.push_back(id.get<int32_t>());
  }
  return ids;
}

}  // namespace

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

std::optional<fs::path> source_config(const Job& job) try {
  const std::optional<fs::path> path = find_beside(job, {kSourceConfig, "config.json"});
  return path && read_json(*path).contains("model_type") ? path : std::nullopt;
} catch (const InputError&) {
  return std::nullopt;
}

std::optional<Tokenizer> readable_tokenizer(const Job& job) try {
  return tokenizer_for(job.settings().tokenizer, job.sizes().count("vocab"));
} catch (const InputError&) {
  return std::nullopt;
}

std::optional<int32_t> learned_turn_end(const Job& job) {
  const DataInfo learned = find_provenance(job.settings());
  const auto id = learned.saved.find(kSavedTurnEnd);
  if (id == learned.saved.end()) return std::nullopt;
  return static_cast<int32_t>(std::strtol(id->second.c_str(), nullptr, 10));
}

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
  const bool has_encoder = job.model().objective == Objective::text_to_text;
  if (!tokenizer) {
    // Records of bytes end with 0.
    if (job.sizes().count("vocab") == kByteVocabulary &&
        (has_encoder || find_provenance(job.settings()).saved.contains(kSavedPacking)))
      fields["eos_token_id"] = 0;
    return fields;
  }
  const fs::path folder = tokenizer_file(job.settings().tokenizer).parent_path();
  for (const std::string role : {"bos_token", "eos_token", "pad_token"}) {
    const char* usual = role == "pad_token" ? "" : "<|endoftext|>";
    if (has_encoder && role == "eos_token" && tokenizer->id_of("</s>")) usual = "</s>";
    const std::optional<int32_t> id =
        tokenizer->id_of(named_token(folder, role.c_str()).value_or(usual));
    if (id && fields.value(role + "_id", nlohmann::json()).is_null()) fields[role + "_id"] = *id;
  }
  return fields;
}

std::vector<int32_t> end_tokens(const Job& job) {
  std::vector<int32_t> ids = ids_in(special_token_fields(job)["eos_token_id"], job);
  const auto add = [&](int32_t id) {
    if (std::ranges::count(ids, id) == 0) ids.push_back(id);
  };
  if (const std::optional<fs::path> path = find_beside(job, {kGenerationConfig}))
    std::ranges::for_each(ids_in(read_json(*path)["eos_token_id"], job), add);
  if (const std::optional<int32_t> id = learned_turn_end(job)) add(*id);
  return ids;
}

}  // namespace weft
