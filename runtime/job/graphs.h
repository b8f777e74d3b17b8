// The graphs that the commands run, built around a model.
#pragma once

#include <memory>

#include "runtime/engine/programs.h"
#include "runtime/job/job.h"

namespace weft {

// Their inputs. The loss is the sum of weight * cross-entropy, times kLossScale when training.
constexpr const char* kImages = "images";
constexpr const char* kTokens = "tokens";
constexpr const char* kLabels = "labels";
constexpr const char* kWeights = "weights";
constexpr const char* kLossScale = "loss_scale";
constexpr const char* kLearningRate = "learning_rate";
constexpr const char* kOffset = "offset";

// One step. Outputs: "loss", and "gradient_norm" when clipping.
std::unique_ptr<Graph> training_graph(const Job& job, const Target& target);
// Outputs: "loss" and "correct", both summed, and for images "predicted" and "labels", [batch].
std::unique_ptr<Graph> testing_graph(const Job& job, const Target& target);
// Output: "probabilities" [batch, classes].
std::unique_ptr<Graph> predicting_graph(const Job& job, const Target& target);
// One token at kOffset, after those before it. Output: "logits".
std::unique_ptr<Graph> generating_graph(const Job& job, const Target& target);

// The numbers of a training job's programs.
constexpr int kTrainingProgram = 0;
constexpr int kTestingProgram = 1;
Programs training_programs(const Job& job, const Target& target);

}  // namespace weft
