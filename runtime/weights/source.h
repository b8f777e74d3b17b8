// Where weights come from: safetensors files, or a run's checkpoint.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>

#include "runtime/checkpoint/manifest.h"
#include "runtime/cluster/cluster.h"
#include "runtime/graph/graph.h"
#include "runtime/weights/adapters.h"

namespace weft {

class WeightSource {
 public:
  enum class Match : uint8_t { fits, missing, other_shape };

  virtual ~WeightSource() = default;
  virtual Match match(const Variable& variable) = 0;
  // A box of the variable, dense in the order of its dimensions in memory. Refuses unless it fits.
  virtual std::vector<float> read(const Variable& variable, const Box& box) = 0;

  // Of a run that was trained with --lora.
  virtual Adapters adapters() const { return {}; }
  virtual std::optional<BaseWeights> base() const { return std::nullopt; }
};

// How the names in safetensors files may differ from the model's.
struct WeightNames {
  std::string prefix = {};                       // Files may leave it out.
  std::map<std::string, std::string> ties = {};  // A tensor may be there under this name instead.
  bool merges_adapters = true;  // Whether a weight is read with its adapter's change in it.
  std::string unstacked = {};   // See HuggingFaceForm.
};

// Whether `path` is a run, one of its checkpoints or a Session's folder, and not safetensors.
bool holds_checkpoints(const std::string& path);

// The checkpoint must outlive it.
std::unique_ptr<WeightSource> open_checkpoint(const Checkpoint& checkpoint,
                                              const WeightNames& naming);

// Calls `use`, which is not collective, with the weights at `path`.
// Says on stderr if there are tensors that `use` did not ask about. Gives the state of
// the run, if `path` has checkpoints. Collective.
std::optional<RunState> with_weights(Cluster& cluster, const std::string& path,
                                     const WeightNames& naming,
                                     const std::function<void(WeightSource&)>& use);

}  // namespace weft
