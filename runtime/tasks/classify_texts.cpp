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
  const Model::Text text{batch["tokens"], batch["lengths"], batch["segments"]};
  return class_loss(model.classify_text(scope, text, sizes), batch["labels"], model, sizes);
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
