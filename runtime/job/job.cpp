#include "runtime/job/job.h"

#include <algorithm>

#include "layouts/messages.h"
#include "runtime/checkpoint/checkpoint.h"
#include "runtime/job/hugging_face.h"

namespace weft {
namespace {

namespace fs = std::filesystem;

bool present(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

const Model* find_model(const std::vector<Model>& models, const std::string& name) {
  if (name.empty()) return nullptr;
  const auto found = std::ranges::find(models, name, &Model::name);
  if (found != models.end()) return &*found;
  Names names;
  for (const Model& model : models) names.push_back(model.name);
  refuse("there is no model '{}'. {}", name, suggest(name, names));
}

// What a run or a Hugging Face folder says about its model. Of a run, also the options `kept`.
Options described_by(const std::vector<Model>& models, const fs::path& path, const Options& given,
                     const Names& kept) {
  if (!present(path)) refuse("{} does not exist", path.string());
  const Model* wanted = find_model(models, given.get("model"));
  const std::optional<fs::path> run = run_folder_of(path);
  Options options;
  if (run) {
    const Options saved = read_options(*run / kSettingsName);
    if (wanted == nullptr || wanted->name == saved.get("model")) options.sizes = saved.sizes;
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
    options = read_config(path / "config.json", models, wanted);
  }
  if (const fs::path tokenizer = run.value_or(path) / "tokenizer.json"; present(tokenizer)) {
    options.values["tokenizer"] = tokenizer.string();
  }
  return options;
}

}  // namespace

Job Job::for_training(const std::vector<Model>& models, Options given) {
  const fs::path out = given.get("out");
  const bool resumes = given.get("resume") == "true";
  if (resumes && out.empty()) refuse("--resume needs --out, the folder of the run");
  // Without a checkpoint the run starts afresh, unless the options given are too few for that.
  if (resumes && present(out / kSettingsName) &&
      (!list_checkpoints(out).empty() || !given.has("data"))) {
    Options saved = read_options(out / kSettingsName);
    for (const char* name : {"mesh", "layout", "cluster", "device", "threads", "micro-batches",
                             "recompute", "profile"}) {
      saved.values.erase(name);
    }
    if (given.has("model") && given.get("model") != saved.get("model")) saved.sizes.clear();
    given.fill_from(saved);
  } else if (given.has("init")) {
    given.fill_from(described_by(models, given.get("init"), given, {}));
  }
  return {models, std::move(given)};
}

Job Job::from_weights(const std::vector<Model>& models, const std::string& from, Options given) {
  const Names kept = given.has("batch") ? Names{"precision", "seed"}
                                        : Names{"precision", "seed", "batch", "micro-batches"};
  given.fill_from(described_by(models, from, given, kept));
  if (!given.has("model")) {
    refuse(
        "{} is neither a run's folder nor a Hugging Face folder with a config.json. For bare "
        "weights, name the model with --model",
        from);
  }
  given.values["init"] = from;
  return {models, std::move(given)};
}

Job::Job(const std::vector<Model>& models, Options options)
    : model_(find_model(models, options.get("model"))), options_(std::move(options)) {
  if (model_ == nullptr) {
    Names names;
    for (const Model& model : models) names.push_back(model.name);
    refuse("--model is missing. Choose from: {}", join(names));
  }
  Options defaults{model_->options, model_->sizes};
  if (!defaults.has("steps")) defaults.values.emplace("epochs", "1");
  defaults.values.emplace("optimizer", "sgd");
  if (!reads_text())
    defaults.sizes.insert({{"rows", 0}, {"cols", 0}, {"channels", 0}, {"classes", 0}});
  for (const auto& entry : options_.sizes) Sizes(defaults.sizes).real(entry.first);
  options_.fill_from(defaults);
  options_ = with_defaults(options_);
  settings_ = make_settings(options_);
  if (settings_.micro_batches > settings_.batch) {
    refuse("--micro-batches {} is more than the {} examples of a batch", settings_.micro_batches,
           settings_.batch);
  }
}

Sizes Job::sizes() const {
  std::map<std::string, double> values = options_.sizes;
  const std::map<std::string, double> mnist = {
      {"rows", 28}, {"cols", 28}, {"channels", 1}, {"classes", 10}};
  for (const auto& [key, value] : mnist) {
    if (!reads_text() && values[key] == 0) values[key] = value;
  }
  return Sizes(values);
}

void Job::set(const std::string& option, const std::string& value) {
  options_.values[option] = value;
  settings_ = make_settings(options_);
}

DataRequest Job::data_request() const {
  if (settings_.data.empty()) refuse("--data is missing: name a file or a folder");
  const Sizes given(options_.sizes);
  DataRequest request{
      .path = settings_.data, .objective = model_->objective, .seed = settings_.seed};
  if (reads_text()) {
    request.classes = given.count("vocab");
    request.context = given.count("context");
    request.tokenizer = settings_.tokenizer;
  } else {
    request.image = {given.count("rows", 0), given.count("cols", 0), given.count("channels", 0)};
    request.classes = given.count("classes", 0);
  }
  return request;
}

void Job::take_sizes_from(const DataInfo& data) {
  if (reads_text()) return;
  set_size("rows", static_cast<double>(data.image.rows));
  set_size("cols", static_cast<double>(data.image.cols));
  set_size("channels", static_cast<double>(data.image.channels));
  set_size("classes", static_cast<double>(data.classes));
}

std::string Job::saved_settings() const {
  Options saved = options_;
  for (const char* name : {"out", "resume", "profile"}) saved.values.erase(name);
  for (const char* name : {"data", "init", "tokenizer"}) {
    if (present(saved.get(name)))
      saved.values[name] = fs::absolute(saved.get(name)).lexically_normal();
  }
  return to_text(saved);
}

}  // namespace weft
