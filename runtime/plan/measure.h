// Finds the cost model's rates by timing small programs on the running cluster.
#pragma once

#include "runtime/plan/hardware.h"

namespace weft {

// All ranks compute at once, as they do in a step. The result is the same on all. It takes over the
// device's memory. Collective.
Hardware measure_hardware(Cluster& cluster, Device& device);

}  // namespace weft
