// The mesh on which a job goes on after it has lost hosts.
#pragma once

#include <string>

#include "layouts/mesh.h"

namespace weft {

// `mesh` with at most `ranks` ranks. It keeps its axes, so that the layout still holds. The axes
// that split the batch shrink first, since that leaves each rank its part of the model.
Mesh smaller_mesh(const Mesh& mesh, const std::string& layout, int ranks);

}  // namespace weft
