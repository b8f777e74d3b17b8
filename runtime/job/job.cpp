#include "runtime/job/job.h"

#include <algorithm>

#include "layouts/messages.h"
#include "runtime/checkpoint/checkpoint.h"
#include "runtime/data/tokenizers/tokenizer_files.h"
#include "runtime/files/file_errors.h"
#include "runtime/files/hub_cache.h"
#include "runtime/graph/checks.h"
#include "runtime/job/hugging_face.h"
#include "runtime/settings/data_options.h"

namespace weft {
namespace {

namespace fs = std::filesystem;

bool present(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

// What a run or a Hugging Face folder says about its model. Of a run, also the options `kept`.
Options described_by(const Catalog& catalog, const fs::path& path, const Options& given,
                     const Names& kept) {
  if (!present(path)) refuse("{} does not exist", path.string());
  const Model* wanted = given.has("model") ? &catalog.model(given.get("model")) : nullptr;
  const std::optional<fs::path> run = run_folder_of(path);
  Options options;
  if (run) {
    const Options saved = read_options(*run / kSettingsName);
    if (wanted == nullptr || wanted->name == saved.get("model")) {
      options.sizes = saved.sizes;
      if (saved.has("caffe")) options.values["caffe"] = saved.get("caffe");
      // A run of another program may have a task that this one lacks.
      if (saved.has("task") && catalog.has_task(saved.get("task")))
        options.values["task"] = saved.get("task");
    }
    // Another context leaves the table of positions as it was trained.
    const auto positions = options.sizes.find("positions");
    if (given.sizes.contains("context") && positions != options.sizes.end() &&
        positions->second == 0)
      positions->second = options.sizes["context"];
    options.values["model"] = saved.get("model");
    for (const std::string& name : kept) {
      if (saved.has(name)) options.values[name] = saved.get(name);
    }
  } else if (present(path / "config.json")) {
    options = read_config(path / "config.json", catalog.models, wanted, given.get("task"));
    if (catalog.takes_own_task(catalog.model(options.get("model")))) options.values.erase("task");
  } else if (present(path / "adapter_config.json")) {
    refuse("{} holds a PEFT adapter, which weft only writes. Give its run, or a merged export",
           path.string());
  }
  // As in transformers, a head that differs from the embedding is used whatever the folder says.
  const Model* model = options.has("model") ? &catalog.model(options.get("model")) : wanted;
  if (!run && model != nullptr && model->hugging_face && model->sizes.contains("tied") &&
      list_checkpoints(path).empty() && has_untied_weights(path, *model->hugging_face)) {
    options.sizes["tied"] = 0;
  }
  if (const std::optional<fs::path> tokenizer = find_tokenizer(run.value_or(path)))
    options.values["tokenizer"] = tokenizer->string();
  return options;
}

void find_snapshots(Options& options) {
  for (const char* name : {"init", "tokenizer"}) {
    if (options.has(name)) options.values[name] = snapshot_in(options.get(name));
  }
}

}  // namespace

Job Job::for_training(const Catalog& catalog, Options given) {
  find_snapshots(given);
  const fs::path out = given.get("out");
  const bool resumes = given.get("resume") == "true";
  if (resumes && out.empty()) refuse("--resume needs --out, the folder of the run");
  // Without a checkpoint the run starts afresh, unless the options given are too few for that.
  bool has_settings = false;
  Options inherited;
  if (resumes) patiently([&] { has_settings = fs::exists(out / kSettingsName); });
  if (has_settings && (!list_checkpoints(out).empty() || !given.has("data"))) {
    Options saved;
    patiently([&] { saved = read_options(out / kSettingsName); });
    for (const char* name : {"mesh", "layout", "cluster", "device", "threads", "micro-batches",
                             "pipeline-chunks", "recompute", "profile"}) {
      saved.values.erase(name);
    }
    if (given.has("model") && given.get("model") != saved.get("model")) saved.sizes.clear();
    if (saved.has("tokenizer") && !present(saved.get("tokenizer"))) {
      if (const std::optional<fs::path> copy = find_tokenizer(out))
        saved.values["tokenizer"] = *copy;
    }
    given.fill_from(saved);
  } else if (given.has("init")) {
    inherited = described_by(catalog, given.get("init"), given, {});
  }
  Job job(catalog, std::move(given), inherited);
  if (job.described_ && job.described_->needs_gpu &&
      job.settings_.device == DeviceChoice::automatic)
    job.set("device", "cuda");
  return job;
}

Job Job::from_weights(const Catalog& catalog, const std::string& from, Options given) {
  Names kept = {"precision", "seed", "lora", "lora-alpha"};
  if (!given.has("batch")) kept.insert(kept.end(), {"batch", "micro-batches"});
  if (!given.has("task") && !given.has("model")) kept.emplace_back("document-masks");
  given.values["init"] = from;
  find_snapshots(given);
  const Options inherited = described_by(catalog, given.get("init"), given, kept);
  if (!given.has("model") && !inherited.has("model")) {
    refuse(
        "{} is neither a run's folder nor a Hugging Face folder with a config.json. For bare "
        "weights, name the model with --model",
        from);
  }
  return {catalog, std::move(given), inherited};
}

Job::Job(const Catalog& catalog, Options options, const Options& inherited)
    : catalog_(&catalog), options_(std::move(options)) {
  const std::map<std::string, double> given_sizes = options_.sizes;
  options_.fill_from({inherited.values});
  model_ = &catalog.model(options_.get("model"));
  describe_model();
  Options defaults{model_->options, model_->sizes};
  if (!defaults.has("steps")) defaults.values.emplace("epochs", "1");
  defaults.values.emplace("optimizer", "sgd");
  if (!described_ && catalog.takes_own_task(*model_))
    defaults.values.emplace("task", catalog.own_tasks[0].name);
  options_.fill_from({defaults.values});
  const std::string task = options_.get("task");
  task_ = described_ && (task.empty() || task == described_->task.name)
              ? described_->task
              : catalog.task(task, *model_);

  for (auto& [key, value] : task_.sizes) {
    if (model_->without_data.contains(key)) value = model_->without_data.at(key);
  }
  for (const auto& entry : task_.sizes) defaults.sizes.emplace(entry.first, 0);
  for (const auto& entry : given_sizes) Sizes(defaults.sizes).real(entry.first);
  // The keys of the task that the weights were trained on need not be this task's.
  for (const auto& [key, value] : inherited.sizes) {
    if (!defaults.sizes.contains(key)) continue;
    const bool left_to_data = task_.sizes.contains(key) && defaults.sizes[key] == 0;
    (left_to_data ? former_sizes_ : options_.sizes).emplace(key, value);
  }
  options_.fill_from({{}, defaults.sizes});
  options_ = with_defaults(options_);
  read_settings();
  shape_rows(settings_.pack);
  if (!settings_.augment.empty() && std::ranges::count(fields(), "images", &Field::name) == 0)
    refuse("--augment is for images, and the task '{}' has none", task_.name);
  if (settings_.micro_batches > settings_.batch) {
    refuse("--micro-batches {} is more than the {} examples of a batch", settings_.micro_batches,
           settings_.batch);
  }
}

void Job::describe_model() {
  if (model_->name != "caffe" || model_->predict) {
    if (options_.has("caffe")) refuse("a Caffe solver has its own net, so leave out --model");
    return;
  }
  if (!options_.has("caffe"))
    refuse("the model caffe comes from a solver. Give --config SOLVER.prototxt");
  const bool resumes =
      options_.get("resume") == "true" && !list_checkpoints(options_.get("out")).empty();
  const bool has_weights = resumes || (options_.has("init") && run_folder_of(options_.get("init")));
  described_ = std::make_shared<Described>(catalog_->describe(options_.get("caffe"), has_weights));
  model_ = &described_->model;
  if (options_.sizes.contains("classes") && model_->sizes.contains("classes") &&
      options_.sizes.at("classes") != model_->sizes.at("classes")) {
    refuse("a Caffe net has as many classes as its last layer's num_output says, here {}",
           model_->sizes.at("classes"));
  }
}

void Job::read_settings() {
  settings_ = make_settings(options_);
  catalog_->choose_optimizer(options_.get("optimizer"), settings_.optimizer);
  if (options_.get("optimizer") == "caffe" && !settings_.optimizer.update) {
    if (!described_) refuse("--optimizer caffe is that of a solver. Give --config SOLVER.prototxt");
    if (options_.has("beta1") || options_.has("beta2") || options_.has("epsilon"))
      refuse(
          "--beta1, --beta2 and --epsilon are AdamW's. A solver has momentum, momentum2 and delta");
    settings_.optimizer.update = described_->update(settings_.optimizer.momentum);
  }
  const Schedule& schedule = settings_.schedule;
  if (schedule.least_rate > schedule.rate)
    refuse("--min-lr {} is above --lr {}", schedule.least_rate, schedule.rate);
}

bool Job::is_builtin_task(const std::string& name) const {
  return task_.name == name && std::ranges::count(catalog_->own_tasks, name, &Task::name) == 0;
}

bool Job::classifies_texts() const {
  return model_->classify_text && is_builtin_task(classify_texts_task().name);
}

// Only built-in tasks read records and mixtures, and the rows of next-token depend on them.
void Job::shape_rows(bool skips_labels) {
  if (is_builtin_task(next_token_task().name)) {
    task_ = next_token_task({skips_labels, settings_.pack || settings_.document_masks});
    return;
  }
  const auto refuse_if = [&](bool given, const char* option, const char* tasks) {
    if (given) refuse("{} is for the built-in {}, not for '{}'", option, tasks, task_.name);
  };
  refuse_if(settings_.pack, "--pack", "task next-token");
  refuse_if(settings_.document_masks, "--document-masks", "task next-token");
  if (is_builtin_task(text_to_text_task().name)) return;
  refuse_if(!settings_.mixture.empty(), "a mixture of --data", "tasks next-token and text-to-text");
  if (classifies_texts()) return;
  refuse_if(!settings_.fields.empty(), "--fields", "tasks that read records");
}

void Job::take_rows_from(const DataInfo& data) {
  shape_rows(data.skips_labels);
  longest_ = data.longest;
}

Sizes Job::sizes() const {
  std::map<std::string, double> values = options_.sizes;
  for (const auto* fallbacks : {&former_sizes_, &task_.sizes}) {
    for (const auto& [key, value] : *fallbacks) {
      if (values[key] == 0) values[key] = value;
    }
  }
  return Sizes(values);
}

bool Job::takes_any_picture_size() const {
  return model_->hugging_face && task_.sizes.contains("rows") && options_.sizes.at("rows") == 0 &&
         !former_sizes_.contains("rows");
}

Fields Job::fields() const {
  Fields fields = task_.fields(sizes());
  for (Field& field : fields) {
    const auto refuse_if = [&](bool wrong, const char* why) {
      if (wrong) refuse("the field '{}' of the task '{}' {}", field.name, task_.name, why);
    };
    refuse_if(field.name.empty() || field.name.starts_with("weft."), "needs another name");
    refuse_if(std::ranges::count(fields, field.name, &Field::name) > 1, "is declared twice");
    refuse_if(field.type == DType::bf16, "must be f32 or i32");
    refuse_if(field.shape.has("batch"), "has `batch`. Give the shape of one example");
    Check{"fields"}.valid(field.shape);
    if (!longest_.contains(field.name) || field.shape.rank() != 1) continue;
    // Tensor cores work best on multiples of 8.
    const int64_t enough = ceil_div(std::max<int64_t>(longest_.at(field.name), 1), 8) * 8;
    field.shape = {{field.shape[0].name, std::min(field.shape[0].size, enough)}};
  }
  return fields;
}

Items Job::items() const {
  for (const Field& field : fields()) {
    if (field.name == "tokens") return {"tokens", settings_.batch * field.shape.elements()};
  }
  return {"examples", settings_.batch};
}

void Job::set(const std::string& option, const std::string& value) {
  options_.values[option] = value;
  if (value.empty()) options_.values.erase(option);
  read_settings();
}

DataRequest Job::data_request() const {
  const bool resumes = settings_.resume && !list_checkpoints(settings_.out).empty();
  return {.path = settings_.data,
          .tokenizer = settings_.tokenizer,
          .sizes = Sizes(options_.sizes),
          .seed = settings_.seed,
          .former = {.sizes = former_sizes_},
          .token_type = settings_.token_type,
          .resumes = resumes,
          .mixture = settings_.mixture,
          .fields = settings_.fields,
          .pack = settings_.pack,
          .document_masks = settings_.document_masks,
          .shuffles = settings_.shuffle,
          .skips_bad_examples = settings_.skip_bad_examples,
          .resumed_run = resumes ? settings_.out : "",
          .augment = settings_.augment};
}

void Job::take_sizes_from(const DataInfo& data) {
  for (const auto& [key, value] : data.sizes) {
    if (Sizes(options_.sizes).real(key) == 0) set_size(key, value);
  }
  options_.sizes = sizes().values();
}

std::string Job::saved_settings() const {
  Options saved = options_;
  for (const char* name : {"out", "resume", "profile", "check-numerics"}) saved.values.erase(name);
  if (saved.has("data")) saved.values["data"] = saved_data_option(settings_);
  for (const char* name : {"init", "tokenizer"}) {
    if (present(saved.get(name)))
      saved.values[name] = fs::absolute(saved.get(name)).lexically_normal();
  }
  return to_text(saved);
}

}  // namespace weft
