// The optimizers, as ops of the graph, so that they are laid out by rules like everything else.
#pragma once

#include <cstdint>

#include "runtime/graph/tensor.h"

namespace weft {

// The formulas are PyTorch's, with its defaults for what is not here.
struct Optimizer {
  enum class Kind : uint8_t { sgd, adamw, adafactor };
  Kind kind = Kind::sgd;
  double momentum = 0;      // Of SGD.
  double weight_decay = 0;  // For the parameters whose Storage asks for it.
  double clip_norm = 0;     // Of the whole gradient; 0 is off.
};

// Makes each run of the program update the parameters that the scalar `loss` depends on, at the
// rate of the scalar `learning_rate`. The optimizer's ops and state are in the scope "optimizer".
void minimize(Tensor loss, Tensor learning_rate, const Optimizer& optimizer);

}  // namespace weft
