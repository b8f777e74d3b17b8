// Predicting the tokens that were masked in a text, as BERT does.
#include "runtime/data/row_lengths.h"
#include "runtime/ops/ops.h"
#include "runtime/tasks/builtin.h"

namespace weft {
namespace {

Fields masked_tokens_fields(const Sizes& sizes) {
  const Shape row = {{"position", sizes.count("context")}};
  const int64_t vocab = sizes.count("vocab");
  const Shape masked = {{"masked", masked_among(row[0].size)}};
  return {{"tokens", row, DType::i32, vocab},
          {"labels", row, DType::i32, vocab},
          {"weights", row},
          {"places", masked, DType::i32, row[0].size}};
}

// Tests and predictions are of every position.
Loss masked_tokens_loss(const Scope& scope, const Batch& batch, const Model& model,
                        const Sizes& sizes) {
  const bool only_masked = scope.training() && model.predict_at;
  const auto picked = [&](Tensor row) {
    return only_masked ? gather(cast(row, DType::f32), batch["places"], "position") : row;
  };
  const Tensor labels = cast(picked(batch["labels"]), DType::i32);
  const Prediction prediction =
      only_masked ? model.predict_at(scope, batch["tokens"], batch["places"], sizes)
                  : model.predict(scope, batch["tokens"], sizes);
  Loss loss =
      cross_entropy_loss(checked(prediction, model, labels.shape(), sizes.count("vocab")), labels);
  loss.weight = picked(batch["weights"]);
  return loss;
}

}  // namespace

Task masked_tokens_task() {
  return {.name = "masked-tokens",
          .summary = "the masked tokens of a text",
          .fields = masked_tokens_fields,
          .open = open_masked_text,
          .loss = masked_tokens_loss};
}

}  // namespace weft
