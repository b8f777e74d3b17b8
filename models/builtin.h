// The models that the weft command knows.
#pragma once

#include <vector>

#include "runtime/tasks/model.h"

namespace weft {

Model lenet();
Model mlp();
std::vector<Model> gpt_models();
std::vector<Model> bert_models();
std::vector<Model> llama_models();

// Qwen2 has biases on its queries, keys and values. Qwen3 normalizes its queries and keys.
enum class LlamaFamily : uint8_t { llama, qwen2, qwen3 };
Prediction predict_llama(const Scope& root, Tensor tokens, const Sizes& sizes, LlamaFamily family);

inline std::vector<Model> builtin_models() {
  std::vector<Model> models = {lenet(), mlp()};
  for (Model& model : gpt_models()) models.push_back(std::move(model));
  for (Model& model : bert_models()) models.push_back(std::move(model));
  for (Model& model : llama_models()) models.push_back(std::move(model));
  return models;
}

}  // namespace weft
