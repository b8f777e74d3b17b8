// Predicting each token of a target from a source and the tokens before it, as T5 does.
#include "runtime/data/row_lengths.h"
#include "runtime/tasks/builtin.h"

namespace weft {
namespace {

Fields text_to_text_fields(const Sizes& sizes) {
  const int64_t context = sizes.count("context"), vocab = sizes.count("vocab");
  const Shape target = {{"position", target_context_of(sizes)}};
  return {{"tokens", {{"position", context}}, DType::i32, vocab},
          {"lengths", {}, DType::i32, context + 1},
          {"decoder_tokens", target, DType::i32, vocab},
          {"labels", target, DType::i32, vocab}};
}

Loss text_to_text_loss(const Scope& scope, const Batch& batch, const Model& model,
                       const Sizes& sizes) {
  const Tensor labels = batch["labels"];
  const Prediction prediction = model.predict_target(scope, {batch["tokens"], batch["lengths"]},
                                                     batch["decoder_tokens"], sizes);
  return cross_entropy_loss(checked(prediction, model, labels.shape(), sizes.count("vocab")),
                            labels);
}

}  // namespace

Task text_to_text_task() {
  return {.name = "text-to-text",
          .summary = "a target from a source",
          .fields = text_to_text_fields,
          .open = open_text_pairs,
          .loss = text_to_text_loss};
}

}  // namespace weft
