#include "runtime/tasks/builtin.h"

#include "layouts/error.h"

namespace weft {

Prediction checked(const Prediction& prediction, const Model& model, const Shape& labelled,
                   int64_t classes) {
  const Shape& shape = prediction.logits.shape();
  if (shape.rank() == 0 || shape[shape.rank() - 1].size != classes ||
      shape.without({shape[shape.rank() - 1]}) != labelled) {
    throw InputError("the model '" + model.name + "' gives logits " + to_string(shape) +
                     ". They should be " + to_string(labelled) + " and then a dimension of size " +
                     std::to_string(classes));
  }
  return prediction;
}

Loss class_loss(const Prediction& prediction, Tensor labels, const Model& model,
                const Sizes& sizes) {
  Loss loss = cross_entropy_loss(checked(prediction, model, labels.shape(), sizes.count("classes")),
                                 labels);
  loss.weight = {};  // Every label counts, and knowing that saves an all-reduce.
  return loss;
}

}  // namespace weft
