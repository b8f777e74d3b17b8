// --check-numerics: a probe after each op tells the host whether the op's result is finite.
#pragma once

#include "runtime/graph/graph.h"

namespace weft {

// A probe is an output whose name is this and then the op's description: "log in 'h/0', at
// model.cpp:12". Probes are in the order of their ops.
constexpr std::string_view kProbePrefix = "weft.probe ";
// Its value is 0 for a finite result, and else the worse of these.
constexpr float kFoundInfinity = 1;
constexpr float kFoundNan = 2;

// Gives a probe to every op that is added to the graph from now on.
void probe_every_op(Graph& graph);

}  // namespace weft
