// A model's last product and its softmax cross-entropy as one op, which works on a band of rows at
// a time and so never stores all logits. For a language model they are the largest tensor by far.
#pragma once

#include <optional>

#include "runtime/graph/graph.h"

namespace weft {

// logits = dot(x, weight) + bias
struct Head {
  Tensor x, weight;
  Tensor bias;  // May be null.
  std::string classes;
  std::vector<int> steps;  // The tensors on the way, from the logits back to the product.
};

// The head that made `logits`, if there is one and each rank has whole rows of its x.
std::optional<Head> head_of(Tensor logits, const std::string& classes);

// The losses, and the gradients of sum(weights * losses) by x, the weight and the bias. Each
// gradient is null unless `types` gives it a type.
struct Trained {
  Tensor losses;
  Tensors gradients;
};
Trained train_head(const Head& head, Tensor labels, Tensor weights,
                   const std::vector<std::optional<DType>>& types);

// The losses, but 0 where the label is negative and NaN where it is too large.
Tensor for_valid_labels(Tensor losses, Tensor labels, int64_t classes, Where where);

// softmax_cross_entropy with PyTorch's label smoothing.
Tensor smoothed_cross_entropy(Tensor logits, Tensor labels, const std::string& classes,
                              double amount, Where where);

// softmax_cross_entropy and argmax of any logits, for testing a model. They have no gradient.
struct Scored {
  Tensor losses;
  Tensor predicted;
};
Scored score(Tensor logits, Tensor labels, const std::string& classes, Where where);

}  // namespace weft
