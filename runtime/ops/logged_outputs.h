// Hands what log_tensor() has gathered to the host.
#pragma once

#include "runtime/graph/graph.h"

namespace weft {

// Adds an output for each statistic, under its name with `prefix` in front.
void add_logged_outputs(Graph& graph, const std::string& prefix);

}  // namespace weft
