#include "runtime/weights/write.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "runtime/checkpoint/manifest.h"
#include "runtime/engine/boxes.h"
#include "runtime/files/safetensors.h"
#include "runtime/weights/order.h"

namespace weft {
namespace {

constexpr const char* kOneFile = "model.safetensors";
constexpr const char* kIndexFile = "model.safetensors.index.json";

bool holds_model_weights(const std::string& name) {
  return name == kOneFile || name == kIndexFile ||
         (name.starts_with("model-0") && name.find("-of-") != std::string::npos &&
          name.ends_with(".safetensors"));
}

}  // namespace

void write_weights(const std::filesystem::path& file, const std::vector<Variable>& variables,
                   const ReadWhole& read, DType type, const std::string& prefix) {
  std::vector<TensorEntry> entries;
  entries.reserve(variables.size());
  for (const Variable& variable : variables)
    entries.push_back({prefix + variable.name,
                       variable.type == DType::i32 ? "I64" : safetensors_name(type),
                       variable.storage.file_shape});
  SafetensorsWriter writer(file, entries, {{"format", "pt"}});
  for (const Variable& variable : variables) {
    if (variable.type == DType::i32) {
      writer.append(std::array<std::byte, sizeof(int64_t)>{});
      continue;
    }
    std::vector<float> values =
        reordered(read(variable), variable.shape, variable.storage.file_order);
    writer.append(round_in_place(values, type));
  }
  writer.commit();
}

Names write_model(const std::filesystem::path& folder, const std::vector<Variable>& variables,
                  const ReadWhole& read, DType type, int64_t shard_bytes) {
  std::vector<std::vector<Variable>> shards(1);
  int64_t total = 0, in_shard = 0;
  for (const Variable& variable : variables) {
    const int64_t bytes = variable.shape.elements() * size_of(type);
    if (in_shard > 0 && in_shard + bytes > shard_bytes) {
      shards.emplace_back();
      in_shard = 0;
    }
    shards.back().push_back(variable);
    in_shard += bytes;
    total += bytes;
  }

  Names names;
  nlohmann::json index = {{"metadata", {{"total_size", total}}}};
  for (const std::vector<Variable>& shard : shards) {
    names.push_back(shards.size() == 1 ? kOneFile
                                       : fmt::format("model-{:05}-of-{:05}.safetensors",
                                                     names.size() + 1, shards.size()));
    write_weights(folder / names.back(), shard, read, type);
    for (const Variable& variable : shard) index["weight_map"][variable.name] = names.back();
  }
  if (shards.size() > 1) {
    write_whole_file(folder / kIndexFile, index.dump(2) + "\n");
    names.emplace_back(kIndexFile);
  }
  for (const auto& entry : list_folder(folder)) {
    const std::string name = entry.path().filename();
    if (holds_model_weights(name) && std::ranges::count(names, name) == 0) remove(entry.path());
  }
  return names;
}

}  // namespace weft
