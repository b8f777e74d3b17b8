// Reverse-mode gradients, added to the graph as more ops.
#pragma once

#include <functional>

#include "runtime/graph/graph.h"

namespace weft {

// Adds the gradient of the scalar `loss`, in the graph's present phase and pass. Calls `arrived(i,
// gradient)` as soon as the gradient with respect to targets[i] is whole, so that what it adds runs
// beside the rest of the pass. A target that the loss does not depend on never arrives.
void backpropagate(Tensor loss, const Tensors& targets,
                   const std::function<void(int, Tensor)>& arrived);

}  // namespace weft
