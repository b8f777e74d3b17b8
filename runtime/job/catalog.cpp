#include "runtime/job/catalog.h"

#include <algorithm>

#include "layouts/messages.h"
#include "runtime/settings/option_table.h"

namespace weft {
namespace {

template <class Named>
Names names_in(const std::vector<Named>& all) {
  Names names(all.size());
  std::ranges::transform(all, names.begin(), &Named::name);
  return names;
}

// A model that predicts the next token can also learn masked ones. One that sees the whole text
// would be shown the very tokens that it is to predict.
void require_suitable(const Model& model, Objective objective, const std::vector<Task>& tasks) {
  const std::string& name = tasks[static_cast<int>(objective)].name;
  const bool has_source = model.objective == Objective::text_to_text;
  if (has_source ? !model.predict_target : !model.predict) {
    refuse("the task {} needs a model with a {} function, which '{}' lacks", name,
           has_source ? "predict_target" : "predict", model.name);
  }
  const bool suits = objective == model.objective || (objective == Objective::masked_tokens &&
                                                      model.objective == Objective::next_token);
  if (!suits) {
    refuse("the model '{}' is made for the task {}, and cannot learn {}", model.name,
           tasks[static_cast<int>(model.objective)].name, name);
  }
}

}  // namespace

bool Catalog::has_task(const std::string& name) const {
  return std::ranges::count(own_tasks, name, &Task::name) +
             std::ranges::count(builtin_tasks(), name, &Task::name) >
         0;
}

const Model& Catalog::model(const std::string& name) const {
  if (name.empty()) refuse("--model is missing. Choose from: {}", join(names_in(models)));
  const auto found = std::ranges::find(models, name, &Model::name);
  if (found == models.end())
    refuse("there is no model '{}'. {}", name, suggest(name, names_in(models)));
  return *found;
}

Task Catalog::task(const std::string& name, const Model& model) const {
  if (const auto own = std::ranges::find(own_tasks, name, &Task::name); own != own_tasks.end()) {
    if (!own->fields || !own->loss) refuse("the task '{}' needs both `fields` and `loss`", name);
    return *own;
  }
  const std::vector<Task> builtin = builtin_tasks();
  Names names = names_in(builtin);
  for (const Task& own : own_tasks) names.push_back(own.name);
  const auto objective =
      name.empty() ? model.objective : OptionValue{"--task", name}.choice<Objective>(names);
  if (objective == Objective::classify_images && model.classify_text) return classify_texts_task();
  require_suitable(model, objective, builtin);
  return builtin[static_cast<int>(objective)];
}

void Catalog::choose_optimizer(const std::string& name, Optimizer& optimizer) const {
  if (const auto own = own_optimizers.find(name); own != own_optimizers.end()) {
    optimizer.update = own->second;
    return;
  }
  if (name == "caffe") return;  // The job has it.
  Names names = {"sgd", "adamw", "adafactor", "muon"};
  for (const auto& own : own_optimizers) names.push_back(own.first);
  optimizer.kind = OptionValue{"--optimizer", name}.choice<Optimizer::Kind>(names);
}

}  // namespace weft
