// Seeing a model's tensors while it trains.
#pragma once

#include <string>

#include "runtime/graph/tensor.h"

namespace weft {

// Logs `x` at each training step, under a name like that of a parameter: "h.0.mlp.NAME". A scalar
// is logged as its mean over the micro-batches. Any other tensor gives NAME.mean, NAME.rms and
// NAME.max, its greatest magnitude. A Session gives them among each run's outputs.
void log_tensor(const Scope& scope, const std::string& name, Tensor x);

}  // namespace weft
