#include "runtime/job/special_tokens.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "layouts/error.h"
#include "runtime/data/records/record_data.h"
#include "runtime/data/tokenizers/chat.h"
#include "runtime/data/tokenizers/tokenizer.h"
#include "runtime/data/tokenizers/tokenizer_files.h"
#include "runtime/files/files.h"
#include "runtime/files/json.h"
#include "runtime/job/provenance.h"

namespace weft {
namespace {

namespace fs = std::filesystem;

// A run's copy of the config.json that it started from.
constexpr const char* kSourceConfig = "source_config.json";
constexpr const char* kGenerationConfig = "generation_config.json";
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

// A model of bytes passes over a tokenizer with more tokens than it has.
bool ignores_tokenizer(const Job& job) try {
  return job.sizes().count("vocab") == kByteVocabulary &&
         !tokenizer_for(job.settings().tokenizer, kByteVocabulary);
} catch (const InputError&) {
  return false;
}

std::optional<int32_t> learned_turn_end(const Job& job) {
  const DataInfo learned = find_provenance(job.settings());
  const auto id = learned.saved.find(kSavedTurnEnd);
  if (id == learned.saved.end()) return std::nullopt;
  return static_cast<int32_t>(std::strtol(id->second.c_str(), nullptr, 10));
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
