// Reads a checkpoint, in any layout. It checks each byte that it reads, and reads little else.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "runtime/checkpoint/shard.h"
#include "runtime/cluster/cluster.h"
#include "runtime/compile/stored_tensor.h"
#include "runtime/device/device.h"

namespace weft {

class Checkpoint {
 public:
  // `folder` is RUN/checkpoints/step-N. Checks the manifest. A shard is opened when it is read.
  explicit Checkpoint(std::filesystem::path folder);

  const std::filesystem::path& folder() const { return folder_; }
  const RunState& state() const { return manifest_.state; }
  const std::vector<SavedTensor>& tensors() const { return manifest_.tensors; }
  const SavedTensor* find(const std::string& name) const;  // Or null.

  // Throws DamagedCheckpoint unless every shard is there, with its size.
  void check_sizes() const;

  // `box` of a tensor, dense, whatever its type.
  void read(const std::string& name, const Box& box, std::span<float> out) const;

  // Puts this rank's part of `tensors` on the device. Refuses, showing the difference, if one is
  // missing or has another shape or type.
  void load(const std::vector<StoredTensor>& tensors, Device& device) const;

 private:
  void read_bytes(const SavedTensor& tensor, const Box& box, std::byte* out) const;

  std::filesystem::path folder_;
  Manifest manifest_;
  std::map<std::string, uint32_t> index_;
  mutable std::map<int, ShardIndex> shards_;  // Those that have been read from.
};

// The committed checkpoints of a run's folder, oldest first.
std::vector<std::filesystem::path> list_checkpoints(const std::filesystem::path& run);

// Calls `use`, which must not be collective, with the newest checkpoint of `run`. If any rank finds
// it damaged, that is named on stderr and all try the one before. Gives the one that served, or
// nothing if the run has none. Refuses if all are damaged. `run` may also be one checkpoint's own
// folder. Collective.
std::optional<Checkpoint> use_newest_checkpoint(Cluster& cluster, const std::filesystem::path& run,
                                                const std::function<void(const Checkpoint&)>& use);

}  // namespace weft
