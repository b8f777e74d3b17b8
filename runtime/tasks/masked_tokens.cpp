// Predicting the tokens that were masked in a text, as BERT does.
#include "runtime/tasks/builtin.h"

namespace weft {
namespace {

Fields masked_tokens_fields(const Sizes& sizes) {
  const Shape row = {{"position", sizes.count("context")}};
  const int64_t vocab = sizes.count("vocab");
  return {{"tokens", row, DType::i32, vocab}, {"labels", row, DType::i32, vocab}, {"weights", row}};
}

Loss masked_tokens_loss(const Scope& scope, const Batch& batch, const Model& model,
                        const Sizes& sizes) {
  const Tensor labels = batch["labels"];
  Loss loss = cross_entropy_loss(
      predict_checked(scope, model, batch["tokens"], sizes, labels.shape(), sizes.count("vocab")),
      labels);
  loss.weight = batch["weights"];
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
