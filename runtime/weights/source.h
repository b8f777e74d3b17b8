// Where weights come from: safetensors files, or a run's checkpoint.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>

#include "runtime/checkpoint/manifest.h"
#include "runtime/cluster/cluster.h"
#include "runtime/graph/graph.h"

namespace weft {

// Gives a box of a variable, dense in the order of its dimensions in memory.
using ReadWeight = std::function<std::vector<float>(const Variable&, const Box&)>;

// Calls `use`, which is not collective, with a reader of the weights at `path`. Names in files may
// lack `prefix`. Says on stderr if there are tensors that `use` did not read. Gives the state of
// the run, if `path` is one. Collective.
std::optional<RunState> with_weights(Cluster& cluster, const std::string& path,
                                     const std::string& prefix,
                                     const std::function<void(const ReadWeight&)>& use);

}  // namespace weft
