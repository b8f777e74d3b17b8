// Puts weights, or a checkpoint's whole state, on the device. Each rank reads its own shards.
#pragma once

#include "runtime/checkpoint/checkpoint.h"
#include "runtime/engine/engine.h"
#include "runtime/weights/source.h"

namespace weft {

// Loads `variables`. A scope among `heads` keeps the values that it has if the source has nothing
// of it, or has some of it in another shape. Gives a sentence for each such scope.
Names load_variables(WeightSource& source, const std::vector<Variable>& variables,
                     const Names& heads, Engine& engine);

// The scope of the model's last layer, if that is a matrix of its own outside the numbered scopes.
std::optional<std::string> last_layer_of(const std::vector<Variable>& variables);

// Loads every stored tensor, the optimizer's too.
void load_state(const Checkpoint& checkpoint, Engine& engine, WeightNames naming = {});

}  // namespace weft
