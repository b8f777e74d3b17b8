// What a checkpoint says about its LoRA adapters, and about the frozen weights that it leaves out.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "runtime/checkpoint/checkpoint.h"
#include "runtime/graph/graph.h"

namespace weft {

using CheckpointNotes = std::map<std::string, std::string>;

// Safetensors that a run's frozen weights come from.
struct BaseWeights {
  std::filesystem::path path;
  std::string fingerprint;
};
BaseWeights describe_base(const std::filesystem::path& path);

CheckpointNotes notes_for(const Adapters& adapters, const std::optional<BaseWeights>& base);
Adapters adapters_in(const CheckpointNotes& notes);

// The link `base` in the folder of `run`, or else the base that the notes name. Refuses if it is
// gone or has changed. Nothing if the checkpoint has all weights itself.
std::optional<BaseWeights> find_base(const CheckpointNotes& notes,
                                     const std::filesystem::path& run);

// A parameter that --lora leaves as it is.
inline bool is_beneath_adapters(const Variable& variable) {
  return variable.trainable && !is_adapter(variable.name);
}

// Adds to `values`, which are `box` of the variable, what the checkpoint's adapter changes in them.
// Gives the names of the adapter's tensors, or none if it has none.
Names merge_adapter(const Checkpoint& checkpoint, const Variable& variable, const Box& box,
                    std::vector<float>& values);

}  // namespace weft
