// The built-in tasks. They use nothing but the public headers, as a user's task would.
#pragma once

#include "runtime/tasks/task.h"

namespace weft {

// What the rows of the next-token task hold besides a plain stream of tokens.
struct RowForm {
  bool skips_labels = false;   // Some labels are negative, as those of prompts and padding are.
  bool has_documents = false;  // Several in a row, which the field "positions" tells apart.
};

Task classify_task();
Task next_token_task(RowForm form = {});
Task masked_tokens_task();
Task text_to_text_task();
// It has the name of classify_task(), and the model chooses between them.
Task classify_texts_task();

// In the order of Objective.
inline std::vector<Task> builtin_tasks() {
  return {classify_task(), next_token_task(), masked_tokens_task(), text_to_text_task()};
}

// Refuses logits that are not `labelled` and then a dimension of the size `classes`.
Prediction checked(const Prediction& prediction, const Model& model, const Shape& labelled,
                   int64_t classes);
// Of one label for each example.
Loss class_loss(const Prediction& prediction, Tensor labels, const Model& model,
                const Sizes& sizes);

}  // namespace weft
