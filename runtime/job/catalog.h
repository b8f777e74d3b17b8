// The models, tasks and optimizers that a program's options can name.
#pragma once

#include "runtime/optimizers/optimizer.h"
#include "runtime/tasks/builtin.h"

namespace weft {

// What the model "caffe" stands for, once the option --caffe has described it.
struct Described {
  Model model;
  Task task;
  std::function<UpdateFunction(double momentum)> update;  // The optimizer "caffe".
  bool needs_gpu = false;                                 // For training, unless --device says cpu.
};

struct Catalog {
  std::vector<Model> models;
  std::vector<Task> own_tasks;
  std::map<std::string, UpdateFunction> own_optimizers;
  size_t own_models = 0;  // How many of `models`, from the first, are the program's.
  // With `has_weights` the job starts from a run, which has all that the text's other files gave.
  std::function<Described(const std::string& text, bool has_weights)> describe = {};

  // Whether the first of the program's tasks is the model's default. It is for the program's own
  // models, and if there are none, for the built-in ones.
  bool takes_own_task(const Model& model) const {
    return !own_tasks.empty() && (own_models == 0 || &model < models.data() + own_models);
  }
  bool has_task(const std::string& name) const;
  // Each of these refuses a name that it does not know.
  const Model& model(const std::string& name) const;
  // With an empty name, the model's own task.
  Task task(const std::string& name, const Model& model) const;
  // Sets the kind or the function of `optimizer`.
  void choose_optimizer(const std::string& name, Optimizer& optimizer) const;
};

}  // namespace weft
