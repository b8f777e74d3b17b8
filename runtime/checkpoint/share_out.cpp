#include "runtime/checkpoint/share_out.h"

#include <map>
#include <set>

namespace weft {

std::vector<SavedTensor> share_out(const std::vector<StoredTensor>& tensors) {
  // For the tensors that one set of replicas holds: each replica's bytes so far, and its first
  // rank.
  using Loads = std::set<std::pair<int64_t, int>>;
  std::map<std::pair<int, std::vector<RankAxis>>, Loads> loads_of;
  std::vector<SavedTensor> saved;
  for (const StoredTensor& tensor : tensors) {
    const Spread& spread = tensor.spread;
    Loads& loads = loads_of[{spread.first_rank, spread.replicas}];
    if (loads.empty()) {
      loads.emplace(0, spread.first_rank);
      for (const RankAxis& axis : spread.replicas) {
        for (const auto& [none, rank] : Loads(loads)) {
          for (int place = 1; place < axis.parts; ++place)
            loads.emplace(0, rank + place * axis.stride);
        }
      }
    }
    auto least = loads.extract(loads.begin());
    saved.push_back({tensor.name, tensor.type, tensor.shape, spread.cuts, least.value().second});
    least.value().first += volume(saved.back().whole()) * size_of(tensor.type);
    loads.insert(std::move(least));
  }
  return saved;
}

int replica_offset(const std::vector<RankAxis>& replicas, int rank) {
  int offset = 0;
  for (const RankAxis& axis : replicas) offset += axis.place_of(rank) * axis.stride;
  return offset;
}

bool writes(const StoredTensor& stored, const SavedTensor& saved, int rank) {
  const std::vector<RankAxis>& replicas = stored.spread.replicas;
  return replica_offset(replicas, rank) == replica_offset(replicas, saved.first_shard);
}

}  // namespace weft
