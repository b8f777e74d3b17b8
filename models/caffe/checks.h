// Refuses the solvers and nets that weft cannot run, with the line that says so.
#pragma once

#include "models/caffe/prototxt.pb.h"

namespace weft {

// Reads a solver's or a net's text. A layer of an unknown type is named before any of its fields.
// Gives "FILE, line N" for each layer, and for a solver also checks its own fields.
std::vector<std::string> parse_checked(std::string_view text, const std::string& name,
                                       prototxt::Net& net);
std::vector<std::string> parse_checked(std::string_view text, const std::string& name,
                                       prototxt::Solver& solver);

// How the layers of the solver's net_param fit together. `places` are theirs.
void check_connections(const prototxt::Solver& solver, const std::vector<std::string>& places,
                       const std::string& name);

}  // namespace weft
