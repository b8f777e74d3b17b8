// Predicting each token of a text from those before it, as GPT does.
#include "runtime/tasks/builtin.h"

namespace weft {
namespace {

Fields next_token_fields(RowForm form, const Sizes& sizes) {
  const Shape row = {{"position", sizes.count("context")}};
  const int64_t vocab = sizes.count("vocab");
  Fields fields = {{"tokens", row, DType::i32, vocab}, {"labels", row, DType::i32, vocab}};
  if (form.has_documents) fields.push_back({"positions", row, DType::i32, row[0].size});
  return fields;
}

Loss next_token_loss(RowForm form, const Scope& scope, const Batch& batch, const Model& model,
                     const Sizes& sizes) {
  if (form.has_documents) scope.set_positions(batch["positions"]);
  const Tensor labels = batch["labels"];
  Loss loss = cross_entropy_loss(checked(model.predict(scope, batch["tokens"], sizes), model,
                                         labels.shape(), sizes.count("vocab")),
                                 labels);
  // Knowing that every label counts saves an all-reduce.
  if (!form.skips_labels) loss.weight = {};
  return loss;
}

}  // namespace

Task next_token_task(RowForm form) {
  return {.name = "next-token",
          .summary = "each token from those before it",
          .fields = std::bind_front(next_token_fields, form),
          .open = open_next_tokens,
          .loss = std::bind_front(next_token_loss, form)};
}

}  // namespace weft
