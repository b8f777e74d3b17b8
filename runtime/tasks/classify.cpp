// Classifying images.
#include "runtime/tasks/builtin.h"

namespace weft {
namespace {

Fields classify_fields(const Sizes& sizes) {
  return {{"images", {sizes.dim("rows"), sizes.dim("cols"), sizes.dim("channels")}},
          {"labels", {}, DType::i32, sizes.count("classes")}};
}

Loss classify_loss(const Scope& scope, const Batch& batch, const Model& model, const Sizes& sizes) {
  return class_loss(model.predict(scope, batch["images"], sizes), batch["labels"], model, sizes);
}

}  // namespace

Task classify_task() {
  return {.name = "classify",
          .summary = "the class of an image",
          .sizes = {{"rows", 28}, {"cols", 28}, {"channels", 1}, {"classes", 10}},
          .fields = classify_fields,
          .open = open_images,
          .loss = classify_loss};
}

}  // namespace weft
