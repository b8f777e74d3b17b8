// One rank's file of a checkpoint: a safetensors file whose header also has its checksums.
#pragma once

#include <filesystem>
#include <span>

#include "runtime/checkpoint/manifest.h"

namespace weft {

struct PieceToWrite {
  uint32_t tensor = 0;  // Its place in the manifest.
  Box box;
  std::span<const std::byte> bytes;
  std::vector<uint64_t> checksums;  // One for each kChecksumBlock.
};

// Gives its entry for the manifest.
Shard write_shard(const std::filesystem::path& folder, uint32_t number, const Manifest& manifest,
                  const std::vector<PieceToWrite>& pieces);

// Refuses a file that does not have the size in `shard`.
void check_shard_size(const std::filesystem::path& folder, const Shard& shard);

// Where each tensor's piece lies in a shard. Its functions refuse what is not as it was written.
class ShardIndex {
 public:
  // Checks the file's size and header.
  ShardIndex(const std::filesystem::path& folder, const Shard& shard);

  // Copies the part of `piece` that lies in `box` to `out`, where `box` is dense.
  void read(uint32_t tensor, const Box& piece, int64_t width, const Box& box, std::byte* out) const;

 private:
  struct Entry {
    int64_t start = 0;
    int64_t bytes = 0;
    size_t first_checksum = 0;  // In `index_`.
  };

  std::filesystem::path path_;
  std::map<uint32_t, Entry> entries_;
  std::vector<uint64_t> index_;
};

}  // namespace weft
