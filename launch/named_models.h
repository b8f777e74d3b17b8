// Turns the names of models on the Hugging Face Hub into folders, before a command runs.
#pragma once

#include "launch/command.h"

namespace weft {

// Where --init, --from or --tokenizer is such a name, one rank of each node downloads the model,
// and the option becomes the path of its folder on that node. Collective.
void fetch_named_models(Cluster& cluster, Invocation& invocation);

}  // namespace weft
