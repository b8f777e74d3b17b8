// Compares the memory that programs need with what is free, before anything is allocated.
#pragma once

#include <optional>
#include <string>

#include "runtime/cluster/cluster.h"
#include "runtime/device/device.h"
#include "runtime/engine/programs.h"

namespace weft {

// Says why `programs` do not fit, if on some rank they do not. Ranks that compute on the CPU count
// together with the others on their host. Collective.
std::optional<std::string> find_shortage(Cluster& cluster, const Device& device,
                                         const Programs& programs);

}  // namespace weft
