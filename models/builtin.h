// The models that the weft command knows.
#pragma once

#include <vector>

#include "runtime/tasks/model.h"

namespace weft {

Model lenet();
Model mlp();
std::vector<Model> gpt_models();
std::vector<Model> bert_models();

inline std::vector<Model> builtin_models() {
  std::vector<Model> models = {lenet(), mlp()};
  for (Model& model : gpt_models()) models.push_back(std::move(model));
  for (Model& model : bert_models()) models.push_back(std::move(model));
  return models;
}

}  // namespace weft
