// The table of contents of a checkpoint, and the names of its files.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/dtype.h"
#include "layouts/box.h"
#include "layouts/error.h"

namespace weft {

constexpr uint32_t kCheckpointVersion = 1;
constexpr int64_t kChecksumBlock = 1 << 20;
constexpr int64_t kMaxManifestBytes = 64'000'000;
constexpr std::string_view kCheckpointsName = "checkpoints";
constexpr std::string_view kManifestName = "manifest.pb";

// A checkpoint's files are not what was written. An older checkpoint may still be whole.
class DamagedCheckpoint : public InputError {
 public:
  using InputError::InputError;
};

// What a checkpoint holds besides tensors.
struct RunState {
  int64_t step = 0;  // The steps taken. With the settings, it is also the position in the data.
  std::string settings;
  std::string data_fingerprint;
  std::map<std::string, std::string> notes;
};

struct SavedTensor {
  std::string name;
  DType type = DType::f32;
  std::vector<int64_t> shape;

  Box whole() const;
};

struct SavedPiece {
  uint32_t tensor = 0;
  Box box;
  std::vector<uint64_t> checksums;  // One for each kChecksumBlock.
};

struct Shard {
  uint32_t number = 0;
  int64_t header_bytes = 0;
  uint64_t header_checksum = 0;
  std::vector<SavedPiece> pieces;
};

struct Manifest {
  RunState state;
  std::vector<SavedTensor> tensors;
  std::vector<Shard> shards;

  int64_t bytes_of(const SavedPiece& piece) const;
  int64_t bytes_of(const Shard& shard) const;
};

std::string encode_manifest(const Manifest& manifest);
// Throws DamagedCheckpoint unless the pieces lie in their tensors and add up to them. Refuses a
// later version.
Manifest decode_manifest(std::string_view bytes);

// For sending a shard's entry between ranks.
std::string encode_shard(const Shard& shard);
Shard decode_shard(std::string_view bytes);

// "F32", as in safetensors.
std::string safetensors_name(DType type);
// "shard-00003.safetensors". A manifest holds numbers, not names, so it cannot point elsewhere.
std::string shard_name(uint32_t number);
// "step-00000100", and back.
std::string checkpoint_name(int64_t step);
std::optional<int64_t> step_of_checkpoint(const std::string& name);

}  // namespace weft
