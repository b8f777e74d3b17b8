// Reads parts of tensors from safetensors files, and writes such files as a stream.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "layouts/box.h"
#include "runtime/files/files.h"

namespace weft {

struct TensorEntry {
  std::string name;
  std::string dtype;  // "F32", "BF16", "I64"
  std::vector<int64_t> shape;

  int64_t elements() const;
  int64_t bytes() const;
};

using TensorMetadata = std::map<std::string, std::string>;

// One .safetensors file, or a folder with model.safetensors or with model.safetensors.index.json
// and its shards. Opening reads and checks the headers alone.
class TensorFiles {
 public:
  explicit TensorFiles(const std::filesystem::path& path);

  std::vector<std::string> names() const;                  // Sorted.
  const TensorEntry* find(const std::string& name) const;  // Or null.
  const TensorMetadata& metadata() const { return metadata_; }

  // Views the tensor in `view_shape`, which has as many elements, and reads `box` of that view into
  // `out`, densely. Takes F32, F16, BF16 and F64. Safe to call from several threads.
  void read(const std::string& name, const std::vector<int64_t>& view_shape, const Box& box,
            std::span<float> out) const;

 private:
  struct Stored {
    TensorEntry entry;
    std::shared_ptr<const InputFile> file;
    int64_t offset = 0;
  };
  void add_file(const std::filesystem::path& path);
  void add_shards(const std::filesystem::path& index);

  std::string path_;
  std::map<std::string, Stored> tensors_;
  TensorMetadata metadata_;
};

// The file appears whole at commit(), or not at all.
class SafetensorsWriter {
 public:
  SafetensorsWriter(const std::filesystem::path& path, const std::vector<TensorEntry>& entries,
                    const TensorMetadata& metadata = {});

  // The entries' data, in their order, in pieces of any size.
  void append(std::span<const std::byte> bytes);
  void commit();

 private:
  AtomicFile file_;
  int64_t final_size_ = 0;
};

}  // namespace weft
