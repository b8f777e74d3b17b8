// The table of contents of a checkpoint, and the names of its files.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/dtype.h"
#include "layouts/error.h"
#include "layouts/spread.h"

namespace weft {

constexpr uint32_t kCheckpointVersion = 2;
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
  // Its pieces, each of which is in the shard of its rank. Version 1 lists them instead.
  std::vector<DimensionCut> cuts = {};
  int first_shard = 0;
  std::vector<RankBox> listed = {};

  Box whole() const;
  // Those that overlap `box`.
  std::vector<RankBox> pieces_in(const Box& box) const;
};

struct Shard {
  uint32_t number = 0;
  int64_t header_bytes = 0;
  uint64_t header_checksum = 0;
  int64_t bytes = 0;
  // For each piece in the file's order: its tensor's place in the manifest, its bytes, and its
  // checksums. Only version 1 has it here, and not in the shard's header.
  std::vector<uint64_t> index = {};
};

struct Manifest {
  RunState state;
  std::vector<SavedTensor> tensors;
  std::vector<Shard> shards;  // By number.

  const Shard* find_shard(int number) const;  // Or null.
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
