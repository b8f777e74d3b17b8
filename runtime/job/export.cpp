#include "runtime/job/export.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "runtime/files/files.h"
#include "runtime/job/class_config.h"
#include "runtime/job/graphs.h"
#include "runtime/job/hugging_face.h"
#include "runtime/job/kept_files.h"
#include "runtime/job/provenance.h"
#include "runtime/job/special_tokens.h"
#include "runtime/job/vision_config.h"
#include "runtime/job/weights.h"
#include "runtime/weights/names.h"
#include "runtime/weights/write.h"

namespace weft {
namespace {

namespace fs = std::filesystem;

constexpr const char* kAdapterConfig = "adapter_config.json";
constexpr const char* kAdapterWeights = "adapter_model.safetensors";

// transformers applies an adapter to whatever model lies beside it.
void prepare_folder(const Exporting& how, const std::optional<BaseWeights>& base) {
  const std::string folder = how.folder.string();
  std::error_code error;
  if (base && fs::equivalent(fs::is_directory(base->path) ? base->path : base->path.parent_path(),
                             how.folder, error))
    refuse("{} holds the run's frozen weights, which it still needs. Export to another folder",
           folder);
  if (const char* other = how.adapter ? "config.json" : kAdapterConfig;
      fs::exists(how.folder / other, error))
    refuse("{} has {}. A model and an adapter need a folder each", folder, other);
  if (fs::create_directories(how.folder, error); error)
    refuse("cannot make the folder {}: {}", folder, error.message());
  remove_partial_files(how.folder);
}

// "org/name" for a snapshot in the Hub's cache, and otherwise the path.
std::string public_name(const fs::path& base) {
  const fs::path snapshots = (base / "").parent_path().parent_path();
  std::string name = snapshots.parent_path().filename();
  const std::string start = "models--";
  if (snapshots.filename() != "snapshots" || !name.starts_with(start)) return base;
  name.erase(0, start.size());
  const size_t dashes = name.find("--");
  return dashes == std::string::npos ? name : name.replace(dashes, 2, "/");
}

// PEFT adapts every module whose name ends in one of these. That is the layers' last name, such as
// q_proj, unless a layer without an adapter has it too.
std::set<std::string> target_modules(const std::set<std::string>& adapted,
                                     const std::vector<Variable>& variables) {
  const auto last_name = [](const std::string& module) {
    return module.substr(module.rfind('.') + 1);
  };
  std::set<std::string> names;
  for (const std::string& module : adapted) names.insert(last_name(module));
  for (const Variable& variable : variables) {
    const std::string module = dotted(variable.scope);
    if (!adapted.contains(module) && names.contains(last_name(module))) return adapted;
  }
  return names;
}

Names write_adapter(const Job& job, const Exporting& how, WeightSource& source) {
  std::vector<Variable> halves, frozen;
  for (Variable& variable : weights_of(job))
    (is_adapter(variable.name) ? halves : frozen).push_back(std::move(variable));
  std::set<std::string> adapted;
  bool in_first = false;
  for (const Variable& half : halves) {
    const std::string module = dotted(half.scope.substr(0, half.scope.rfind('/')));
    if (half.storage.file_shape.size() != 2)
      refuse(
          "PEFT has no form for the adapters of '{}', which are several in one. Export without "
          "--adapter",
          module);
    if (!adapted.insert(module).second) continue;
    // The first half is [rank, in] in files.
    const Variable& weight = *std::ranges::find(frozen, module + ".weight", &Variable::name);
    in_first = weight.storage.file_order[0] == half.storage.file_order[1];
  }
  const auto read = [&](const Variable& half) { return source.read(half, whole_box(half.shape)); };
  write_weights(how.folder / kAdapterWeights, halves, read, how.type, "base_model.model.");

  using Json = nlohmann::json;
  const Adapters adapters = source.adapters();
  const std::optional<BaseWeights> base = source.base();
  if (!base) {
    fmt::print(
        stderr,
        "note: the run did not start from a Hugging Face folder, so the adapter names no base "
        "model. Export the run that it started from, and load the adapter onto that.\n");
  }
  const Objective objective = job.model().objective;
  const bool whole_alpha = adapters.alpha == std::floor(adapters.alpha);
  const Json config = {{"peft_type", "LORA"},
                       {"task_type", objective == Objective::next_token     ? Json("CAUSAL_LM")
                                     : objective == Objective::text_to_text ? Json("SEQ_2_SEQ_LM")
                                                                            : Json()},
                       {"base_model_name_or_path", base ? Json(public_name(base->path)) : Json()},
                       {"r", adapters.rank},
                       {"lora_alpha", whole_alpha ? Json(static_cast<int64_t>(adapters.alpha))
                                                  : Json(adapters.alpha)},
                       {"lora_dropout", 0.0},
                       {"bias", "none"},
                       {"fan_in_fan_out", in_first},
                       {"inference_mode", true},
                       {"target_modules", target_modules(adapted, frozen)}};
  write_whole_file(how.folder / kAdapterConfig,
                   config.dump(2, ' ', false, Json::error_handler_t::replace) + "\n");
  return {kAdapterWeights, kAdapterConfig};
}

nlohmann::json config_fields_of(const Job& job, const HuggingFaceForm& form) {
  nlohmann::json fields = special_token_fields(job);
  if (form.classifier.empty() || !job.is_builtin_task(classify_texts_task().name)) return fields;
  fields["architectures"] = {form.classifier};
  fields.update(
      class_fields({job.sizes().count("classes"), find_provenance(job.settings()).class_names}));
  return fields;
}

// As files hold them, which may be a tensor for each expert.
Names write_variables(const std::vector<Variable>& variables, const std::string& unstacked,
                      const Exporting& how, WeightSource& source) {
  std::vector<Variable> in_files;
  std::map<std::string, std::pair<const Variable*, Box>> origins;
  for (const Variable& variable : variables) {
    const bool in_slices = is_stacked(variable, unstacked);
    Box box = whole_box(variable.shape);
    for (int64_t i = 0; i < (in_slices ? variable.shape[0].size : 1); ++i) {
      if (in_slices) box[0] = {i, i + 1};
      in_files.push_back(in_slices ? slice_of(variable, i) : variable);
      origins[in_files.back().name] = {&variable, box};
    }
  }
  const auto read = [&](const Variable& variable) {
    const auto& [whole, box] = origins.at(variable.name);
    return source.read(*whole, box);
  };
  return write_model(how.folder, in_files, read, how.type, how.shard_bytes);
}

// PyTorch's batch norms count their steps, and transformers misses the counts. They have the widest
// type, and so come first, where they are aligned.
std::vector<Variable> with_batch_counts(const std::vector<Variable>& variables) {
  std::vector<Variable> all;
  for (const Variable& variable : variables) {
    if (variable.name.ends_with(".running_var"))
      all.push_back({.name = dotted(variable.scope) + ".num_batches_tracked", .type = DType::i32});
  }
  all.insert(all.end(), variables.begin(), variables.end());
  return all;
}

Names write_merged(const Job& job, const Exporting& how, WeightSource& source) {
  std::vector<Variable> variables = weights_of(job);
  if (job.settings().lora > 0)
    std::erase_if(variables, [](const Variable& v) { return is_adapter(v.name); });
  const std::optional<HuggingFaceForm>& form = job.model().hugging_face;
  Names names = write_variables(form ? with_batch_counts(variables) : variables,
                                naming_for(job).unstacked, how, source);

  // A key left at 0 for the model to work out has the size of the dimension of that name.
  std::map<std::string, double> values = job.sizes().values();
  for (const Variable& variable : variables) {
    for (const Dim& dim : variable.shape) {
      const auto key = values.find(dim.name);
      if (key != values.end() && key->second == 0) key->second = static_cast<double>(dim.size);
    }
  }
  const Sizes sizes(values);
  if (form && std::ranges::all_of(form->extensions,
                                  [&](const std::string& key) { return sizes.real(key) == 0; })) {
    write_config(how.folder / "config.json", *form, sizes, config_fields_of(job, *form), how.type);
    names.emplace_back("config.json");
  }
  if (form && values.contains("fit_filter") && values.contains("rows")) {
    write_preprocessor(how.folder, sizes, !job.takes_any_picture_size());
    names.emplace_back(kPreprocessorConfig);
  }
  return names;
}

}  // namespace

Names export_weights(Cluster& cluster, const Job& job, const Exporting& how) {
  if (how.adapter && job.settings().lora == 0)
    refuse("--adapter needs a run that was trained with --lora, and {} is none",
           job.settings().init);
  WeightNames naming = naming_for(job);
  naming.merges_adapters = !how.adapter;
  Names names;
  with_weights(cluster, job.settings().init, naming, [&](WeightSource& source) {
    if (cluster.rank() != 0) return;
    prepare_folder(how, source.base());
    names = how.adapter ? write_adapter(job, how, source) : write_merged(job, how, source);
    for (std::string& name : export_tokenizer(job, how.folder)) names.push_back(std::move(name));
  });
  return names;
}

}  // namespace weft
