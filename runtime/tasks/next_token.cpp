// Predicting each token of a text from those before it, as GPT does.
#include "runtime/tasks/builtin.h"

namespace weft {
namespace {

Fields next_token_fields(const Sizes& sizes) {
  const Shape row = {{"position", sizes.count("context")}};
  const int64_t vocab = sizes.count("vocab");
  return {{"tokens", row, DType::i32, vocab}, {"labels", row, DType::i32, vocab}};
}

Loss next_token_loss(const Scope& scope, const Batch& batch, const Model& model,
                     const Sizes& sizes) {
  const Tensor labels = batch["labels"];
  Loss loss = cross_entropy_loss(
      predict_checked(scope, model, batch["tokens"], sizes, labels.shape(), sizes.count("vocab")),
      labels);
  loss.weight = {};  // Every label counts, and knowing that saves an all-reduce.
  return loss;
}

}  // namespace

Task next_token_task() {
  return {.name = "next-token",
          .summary = "each token from those before it",
          .fields = next_token_fields,
          .open = open_text,
          .loss = next_token_loss};
}

}  // namespace weft
