#include "runtime/weights/write.h"

#include "runtime/files/safetensors.h"
#include "runtime/weights/order.h"

namespace weft {

void write_weights(const std::filesystem::path& file, const std::vector<Variable>& variables,
                   const ReadWhole& read) {
  std::vector<TensorEntry> entries;
  entries.reserve(variables.size());
  for (const Variable& variable : variables)
    entries.push_back({variable.name, "F32", variable.storage.file_shape});
  SafetensorsWriter writer(file, entries, {{"format", "pt"}});
  for (const Variable& variable : variables) {
    const std::vector<float> values =
        reordered(read(variable), variable.shape, variable.storage.file_order);
    writer.append(std::as_bytes(std::span(values)));
  }
  writer.commit();
}

}  // namespace weft
