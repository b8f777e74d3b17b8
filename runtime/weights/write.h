// Writes weights as PyTorch reads them, one tensor at a time.
#pragma once

#include <filesystem>
#include <functional>
#include <vector>

#include "runtime/graph/graph.h"

namespace weft {

// Gives all of a variable, in the order of its dimensions in memory.
using ReadWhole = std::function<std::vector<float>(const Variable&)>;

// In the file, each name follows `prefix`. An i32 variable is not read: it is a count of 0, in I64.
void write_weights(const std::filesystem::path& file, const std::vector<Variable>& variables,
                   const ReadWhole& read, DType type = DType::f32, const std::string& prefix = "");

// Writes model.safetensors or, if that would hold more than `shard_bytes`, transformers' shards and
// their index. Removes those of an earlier export, and gives the names of the new files.
Names write_model(const std::filesystem::path& folder, const std::vector<Variable>& variables,
                  const ReadWhole& read, DType type, int64_t shard_bytes);

}  // namespace weft
