// The models, tasks and optimizers that a program's options can name.
#pragma once

#include "runtime/optimizers/optimizer.h"
#include "runtime/tasks/builtin.h"

namespace weft {

struct Catalog {
  std::vector<Model> models;
  std::vector<Task> own_tasks;  // The first is the default of --task.
  std::map<std::string, UpdateFunction> own_optimizers;

  bool has_task(const std::string& name) const;
  // Each of these refuses a name that it does not know.
  const Model& model(const std::string& name) const;
  // With an empty name, the model's own task.
  Task task(const std::string& name, const Model& model) const;
  // Sets the kind or the function of `optimizer`.
  void choose_optimizer(const std::string& name, Optimizer& optimizer) const;
};

}  // namespace weft
