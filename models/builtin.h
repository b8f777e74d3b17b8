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
std::vector<Model> t5_models();
std::vector<Model> resnet_models();
std::vector<Model> vit_models();

// Qwen2 has biases on its queries, keys and values. Qwen3 normalizes its queries and keys.
enum class LlamaFamily : uint8_t { llama, qwen2, qwen3 };
Prediction predict_llama(const Scope& root, Tensor tokens, const Sizes& sizes, LlamaFamily family);
Prediction predict_t5(const Scope& root, const Model::Text& source, Tensor tokens,
                      const Sizes& sizes);

inline std::vector<Model> builtin_models() {
  std::vector<Model> models = {
      lenet(), mlp(), {.name = "caffe", .summary = "the net of --config SOLVER.prototxt"}};
  for (const auto family :
       {gpt_models, bert_models, llama_models, t5_models, resnet_models, vit_models}) {
    for (Model& model : family()) models.push_back(std::move(model));
  }
  return models;
}

}  // namespace weft
