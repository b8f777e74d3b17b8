// Classifying texts, or pairs of them.
#include "runtime/tasks/builtin.h"

namespace weft {
namespace {

Fields classify_texts_fields(const Sizes& sizes) {
  const Shape row = {{"position", sizes.count("context")}};
  return {{"tokens", row, DType::i32, sizes.count("vocab")},
          {"segments", row, DType::i32},
          {"lengths", {}, DType::i32, row[0].size + 1},
          {"labels", {}, DType::i32, sizes.count("classes")}};
}

Loss classify_texts_loss(const Scope& scope, const Batch& batch, const Model& model,
                         const Sizes& sizes) {
  const Tensor labels = batch["labels"];
  const Prediction prediction =
      model.classify_text(scope, {batch["tokens"], batch["lengths"], batch["segments"]}, sizes);
  Loss loss = cross_entropy_loss(checked(prediction, model, labels.shape(), sizes.count("classes")),
                                 labels);
  loss.weight = {};  // Every label counts, and knowing that saves an all-reduce.
  return loss;
}

}  // namespace

Task classify_texts_task() {
  return {.name = "classify",
          .summary = "the class of a text",
          .sizes = {{"classes", 2}},
          .fields = classify_texts_fields,
          .open = open_labelled_texts,
          .loss = classify_texts_loss};
}

}  // namespace weft
