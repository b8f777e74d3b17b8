// Saves checkpoints. Training stops only while the state is copied; a thread does the rest.
#pragma once

#include <cstdint>
#include <filesystem>
#include <future>
#include <optional>
#include <string>
#include <vector>

#include "runtime/checkpoint/manifest.h"
#include "runtime/cluster/cluster.h"
#include "runtime/compile/stored_tensor.h"
#include "runtime/device/device.h"

namespace weft {

constexpr int kCheckpointsKept = 3;

// Every call is collective, and all ranks throw together: if the disk is full, if a value is not
// finite, or if replicas differ. The checkpoints that there were are then left as they were.
class CheckpointWriter {
 public:
  // The job must hold the RunLock. `resumed_step` is that of the checkpoint that it started from,
  // if any. Later ones, which must be damaged, are set aside.
  CheckpointWriter(Cluster& cluster, Device& device, const std::filesystem::path& run,
                   std::vector<StoredTensor> tensors, std::optional<int64_t> resumed_step);
  ~CheckpointWriter();
  CheckpointWriter(const CheckpointWriter&) = delete;
  CheckpointWriter& operator=(const CheckpointWriter&) = delete;

  // Takes the host memory for the copy now, in the background, so that the first save is as quick
  // as the rest.
  void prepare();
  // Starts to save the device's state as it is after every launched run. It first finishes the
  // save before, and does nothing if that was of the same step.
  void save(const RunState& state);
  // Moves a save along without waiting. Call it once a step; it is free while none is under way.
  void poll() { advance(/*wait=*/false); }
  bool is_idle() const { return activity_ == Activity::idle; }
  // Returns when the last save is committed.
  void finish() { advance(/*wait=*/true); }

 private:
  enum class Activity : uint8_t { idle, writing, committing };

  void advance(bool wait);
  void write();
  void check_replicas();
  void commit() const;
  std::filesystem::path partial_folder() const;
  std::span<std::byte> copy_of(size_t tensor) const;

  Cluster& cluster_;
  Device& device_;
  std::filesystem::path run_;
  std::vector<StoredTensor> tensors_;
  std::vector<int64_t> offsets_;  // In `copy_`; the last is its size.
  SharedMemory copy_;

  std::optional<int64_t> last_step_;
  Activity activity_ = Activity::idle;
  // The thread's own while `task_` is valid.
  Manifest manifest_;
  Shard shard_;
  std::vector<uint64_t> digests_;  // Of this rank's box of each tensor.
  std::future<void> task_;
};

}  // namespace weft
