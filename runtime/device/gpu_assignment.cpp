#include "runtime/device/gpu_assignment.h"

#include <algorithm>
#include <map>
#include <set>

#include "layouts/messages.h"

namespace weft {
namespace {

// A matching of one host's ranks to GPUs. A rank takes its first free GPU, and otherwise asks a
// rank that has another choice to move.
class Matching {
 public:
  explicit Matching(const std::vector<GpuView>& views) : views_(views) {}

  void place(int rank, const std::string& host) {
    asked_.clear();
    if (try_place(rank)) return;
    std::set<int> rivals{rank};
    for (const std::string& uuid : asked_) rivals.insert(owners_.at(uuid));
    std::vector<std::string> numbers;
    numbers.reserve(rivals.size());
    for (int rival : rivals) numbers.push_back(std::to_string(rival));
    refuse(
        "On {}, {} ranks ({}) see only {} GPU{} ({}), and ranks cannot share a GPU. Start one rank "
        "for each GPU, or pass --device cpu.",
        host, rivals.size(), join(numbers), asked_.size(), asked_.size() == 1 ? "" : "s",
        join({asked_.begin(), asked_.end()}));
  }

  const std::map<std::string, int>& owners() const { return owners_; }

 private:
  bool try_place(int rank) {
    for (const std::string& uuid : views_[rank].uuids) {
      if (owners_.emplace(uuid, rank).second) return true;
    }
    for (const std::string& uuid : views_[rank].uuids) {
      if (asked_.insert(uuid).second && try_place(owners_.at(uuid))) {
        owners_[uuid] = rank;
        return true;
      }
    }
    return false;
  }

  const std::vector<GpuView>& views_;
  std::map<std::string, int> owners_;
  std::set<std::string> asked_;
};

}  // namespace

std::string describe_ranks(const std::vector<int>& consecutive) {
  if (consecutive.size() == 1) return fmt::format("rank {}", consecutive.front());
  return fmt::format("ranks {}-{}", consecutive.front(), consecutive.back());
}

std::vector<int> assign_gpus(const std::vector<Node>& nodes, const std::vector<GpuView>& views,
                             DeviceChoice choice, bool may_share) {
  const bool some = std::any_of(views.begin(), views.end(), [](const GpuView& view) {
    return !view.uuids.empty() || view.unusable;
  });
  if (choice == DeviceChoice::cpu || (choice == DeviceChoice::automatic && !some)) return {};

  std::vector<int> chosen(views.size());
  for (const Node& node : nodes) {
    Matching matching(views);
    for (int rank : node.ranks) {
      const GpuView& view = views[rank];
      if (view.uuids.empty()) {
        std::string_view why = view.why_none;
        if (why.ends_with('.')) why.remove_suffix(1);
        refuse("Rank {} on {} has no working GPU{}: {}. To run on CPUs, pass --device cpu.", rank,
               node.host, some && !view.unusable ? ", though other ranks have" : "", why);
      }
      if (may_share) {
        chosen[rank] = (rank - node.ranks.front()) % static_cast<int>(view.uuids.size());
      } else {
        matching.place(rank, node.host);
      }
    }
    for (const auto& [uuid, rank] : matching.owners()) {
      const std::vector<std::string>& uuids = views[rank].uuids;
      chosen[rank] = static_cast<int>(std::find(uuids.begin(), uuids.end(), uuid) - uuids.begin());
    }
  }
  return chosen;
}

}  // namespace weft
