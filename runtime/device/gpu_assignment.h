// Decides whether a job runs on GPUs, and which rank takes which, from what each rank sees.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "runtime/cluster/cluster.h"

namespace weft {

enum class DeviceChoice : uint8_t { automatic, cpu, cuda };

// What one rank sees.
struct GpuView {
  std::vector<std::string> uuids;
  std::string why_none;
  bool unusable = false;  // It has GPUs, which weft cannot drive.
};

// For each rank, the index of its GPU in its own view; or nothing, if the job runs on CPUs. No two
// ranks of a host get the same GPU unless `may_share`. Refuses what cannot work, naming the host.
std::vector<int> assign_gpus(const std::vector<Node>& nodes, const std::vector<GpuView>& views,
                             DeviceChoice choice, bool may_share = false);

// "rank 3", "ranks 0-7".
std::string describe_ranks(const std::vector<int>& consecutive);

}  // namespace weft
