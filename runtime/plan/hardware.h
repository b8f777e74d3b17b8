// Descriptions of clusters: presets, files, and the cluster that a job runs on.
#pragma once

#include <string>

#include "runtime/cluster/cluster.h"
#include "runtime/compile/cost.h"
#include "runtime/device/device.h"

namespace weft {

// "h100:2x8", "a100:4", "cpu:1x2", or the path of a file of hardware.proto as text.
Hardware find_hardware(const std::string& name_or_path);
Hardware parse_hardware(std::string_view text, const std::string& name);
std::string to_text(const Hardware& hardware);

// The preset that is nearest to the running ranks, with the least memory that any has free. No
// timing enters it, so it leads to the same layout each time. Collective.
Hardware hardware_like(Cluster& cluster, const Device& device);

}  // namespace weft
