#include "runtime/engine/shortage.h"

namespace weft {

std::optional<std::string> find_shortage(Cluster& cluster, const Device& device,
                                         const Programs& programs) {
  const Footprint footprint = programs.footprint(cluster.local_size());
  const std::vector<std::string> needs = cluster.all_gather(std::to_string(footprint.total()));
  const Node& node = cluster.nodes()[cluster.node()];
  const bool shares = device.backend() == kernels::Backend::cpu && node.ranks.size() > 1;
  int64_t needed = 0;
  for (int rank : shares ? node.ranks : std::vector{cluster.rank()})
    needed += std::stoll(needs[rank]);
  std::string shortage;
  if (const int64_t free = device.free_bytes(); needed > free) {
    shortage =
        fmt::format("not enough memory: {} {}, and {} is free. {} has {}",
                    shares ? fmt::format("the {} ranks on {} need", node.ranks.size(), node.host)
                           : cluster.name_of(cluster.rank()) + " needs",
                    format_bytes(needed), format_bytes(free), shares ? "The first" : "It",
                    to_string(footprint));
  }
  for (std::string& found : cluster.all_gather(shortage)) {
    if (!found.empty()) return std::move(found);
  }
  return std::nullopt;
}

}  // namespace weft
