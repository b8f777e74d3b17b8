#include "runtime/tasks/task.h"

#include "runtime/ops/classifier.h"
#include "runtime/ops/ops.h"

namespace weft {

Tensor Batch::operator[](const std::string& field) const {
  if (const auto found = fields_.find(field); found != fields_.end()) return found->second;
  Names names;
  for (const auto& entry : fields_) names.push_back(entry.first);
  refuse("the task has no field '{}'. {}", field, suggest(field, names));
}

Loss cross_entropy_loss(const Prediction& prediction, Tensor labels, Where where) {
  const Tensor logits = prediction.logits;
  const Shape& shape = logits.shape();
  if (shape.rank() == 0) Check{"cross_entropy_loss", where}.fail("the logits are a scalar");
  const std::string classes = shape[shape.rank() - 1].name;
  Graph& graph = logits.graph();
  Loss loss{.weight = greater_equal(labels, 0), .penalty = prediction.penalty};
  if (graph.options().training) {
    graph.tracing.smoothed = true;
    loss.each =
        smoothed_cross_entropy(logits, labels, classes, graph.tracing.label_smoothing, where);
    return loss;
  }
  const Scored scored = score(logits, labels, classes, where);
  loss.each = scored.losses;
  loss.metrics = {{"accuracy", equal(scored.predicted, labels)}};
  loss.predictions = {{"class", scored.predicted}, {"label", labels}};
  if (graph.tracing.predicts_only) loss.predictions = {{"class", argmax(logits, classes, where)}};
  return loss;
}

}  // namespace weft
