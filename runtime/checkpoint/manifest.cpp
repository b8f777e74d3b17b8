#include "runtime/checkpoint/manifest.h"

#include <charconv>
#include <set>

#include "layouts/messages.h"
#include "runtime/checkpoint/manifest.pb.h"
#include "runtime/files/files.h"

namespace weft {
namespace {

constexpr int kMaxDimensions = 16;
constexpr int64_t kMaxElements = int64_t{1} << 44;
constexpr int64_t kMaxHeaderBytes = 100'000'000;
constexpr std::string_view kStepPrefix = "step-";

void require(bool holds, std::string_view problem) {
  if (!holds) throw DamagedCheckpoint(fmt::format("{} {}", kManifestName, problem));
}

template <class Message>
Message parse(std::string_view bytes) {
  require(bytes.size() <= kMaxManifestBytes, "is larger than 64 MB");
  Message message;
  require(message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())),
          "is cut short, or is no manifest");
  return message;
}

void fill(checkpoint::Shard& message, const Shard& shard) {
  message.set_number(shard.number);
  message.set_header_bytes(shard.header_bytes);
  message.set_header_checksum(shard.header_checksum);
  for (const SavedPiece& piece : shard.pieces) {
    checkpoint::Piece& entry = *message.add_pieces();
    entry.set_tensor(piece.tensor);
    for (Range range : piece.box) {
      entry.add_begin(range.begin);
      entry.add_end(range.end);
    }
    entry.mutable_checksums()->Add(piece.checksums.begin(), piece.checksums.end());
  }
}

Shard shard_from(const checkpoint::Shard& message) {
  Shard shard{message.number(), message.header_bytes(), message.header_checksum()};
  for (const checkpoint::Piece& entry : message.pieces()) {
    require(entry.begin_size() == entry.end_size(), "has a piece without an end");
    SavedPiece piece{entry.tensor(), {}, {entry.checksums().begin(), entry.checksums().end()}};
    for (int d = 0; d < entry.begin_size(); ++d)
      piece.box.push_back({entry.begin(d), entry.end(d)});
    shard.pieces.push_back(std::move(piece));
  }
  return shard;
}

SavedTensor tensor_from(const checkpoint::Tensor& message) {
  SavedTensor tensor{message.name(), DType::f32, {message.shape().begin(), message.shape().end()}};
  for (DType type : {DType::bf16, DType::i32}) {
    if (message.type() == safetensors_name(type)) tensor.type = type;
  }
  require(message.type() == safetensors_name(tensor.type), "has a tensor of an unknown type");
  require(tensor.shape.size() <= kMaxDimensions, "has a tensor of over 16 dimensions");
  int64_t room = kMaxElements;
  for (int64_t size : tensor.shape) {
    require(size >= 0 && size <= room, "has a tensor of an impossible size");
    room /= std::max<int64_t>(size, 1);
  }
  return tensor;
}

void check_pieces(const Manifest& manifest) {
  std::vector<int64_t> covered(manifest.tensors.size());
  std::set<uint32_t> numbers;
  for (const Shard& shard : manifest.shards) {
    require(numbers.insert(shard.number).second, "lists a shard twice");
    require(shard.header_bytes > 0 && shard.header_bytes <= kMaxHeaderBytes,
            "has a shard with an impossible header");
    for (const SavedPiece& piece : shard.pieces) {
      require(piece.tensor < manifest.tensors.size(), "has a piece of no tensor");
      const Box whole = manifest.tensors[piece.tensor].whole();
      require(piece.box.size() == whole.size(), "has a piece of another shape than its tensor");
      for (size_t d = 0; d < whole.size(); ++d) {
        require(!piece.box[d].empty() && whole[d].contains(piece.box[d]),
                "has a piece outside its tensor");
      }
      // This also bounds the sum of all sizes, by the manifest's own.
      require(std::ssize(piece.checksums) == ceil_div(manifest.bytes_of(piece), kChecksumBlock),
              "has a piece without its checksums");
      covered[piece.tensor] += volume(piece.box);
    }
  }
  for (size_t t = 0; t < covered.size(); ++t) {
    require(covered[t] == volume(manifest.tensors[t].whole()),
            "has pieces that do not add up to their tensor");
  }
}

}  // namespace

Box SavedTensor::whole() const {
  Box box;
  for (int64_t size : shape) box.push_back({0, size});
  return box;
}

int64_t Manifest::bytes_of(const SavedPiece& piece) const {
  return volume(piece.box) * size_of(tensors[piece.tensor].type);
}

int64_t Manifest::bytes_of(const Shard& shard) const {
  int64_t bytes = shard.header_bytes;
  for (const SavedPiece& piece : shard.pieces) bytes += bytes_of(piece);
  return bytes;
}

std::string encode_manifest(const Manifest& manifest) {
  checkpoint::Manifest message;
  message.set_step(manifest.state.step);
  message.set_settings(manifest.state.settings);
  message.set_data_fingerprint(manifest.state.data_fingerprint);
  for (const auto& [key, value] : manifest.state.notes) {
    checkpoint::Note& note = *message.add_notes();
    note.set_key(key);
    note.set_value(value);
  }
  for (const SavedTensor& tensor : manifest.tensors) {
    checkpoint::Tensor& entry = *message.add_tensors();
    entry.set_name(tensor.name);
    entry.set_type(safetensors_name(tensor.type));
    entry.mutable_shape()->Add(tensor.shape.begin(), tensor.shape.end());
  }
  for (const Shard& shard : manifest.shards) fill(*message.add_shards(), shard);

  checkpoint::Envelope envelope;
  envelope.set_version(kCheckpointVersion);
  envelope.set_manifest(message.SerializeAsString());
  envelope.set_checksum(hash_bytes(envelope.manifest(), kCheckpointVersion));
  return envelope.SerializeAsString();
}

Manifest decode_manifest(std::string_view bytes) {
  const auto envelope = parse<checkpoint::Envelope>(bytes);
  require(envelope.checksum() == hash_bytes(envelope.manifest(), envelope.version()),
          "does not match its checksum");
  if (envelope.version() != kCheckpointVersion) {
    refuse(
        "The checkpoint has format version {}, and this weft reads version {}. Use a newer weft.",
        envelope.version(), kCheckpointVersion);
  }
  const auto message = parse<checkpoint::Manifest>(envelope.manifest());
  require(message.step() >= 0, "has a negative step");

  Manifest manifest{{message.step(), message.settings(), message.data_fingerprint()}};
  for (const checkpoint::Note& note : message.notes()) {
    manifest.state.notes[note.key()] = note.value();
  }
  std::set<std::string> names;
  for (const checkpoint::Tensor& entry : message.tensors()) {
    require(names.insert(entry.name()).second, "lists a tensor twice");
    manifest.tensors.push_back(tensor_from(entry));
  }
  for (const checkpoint::Shard& entry : message.shards()) {
    manifest.shards.push_back(shard_from(entry));
  }
  check_pieces(manifest);
  return manifest;
}

std::string encode_shard(const Shard& shard) {
  checkpoint::Shard message;
  fill(message, shard);
  return message.SerializeAsString();
}

Shard decode_shard(std::string_view bytes) { return shard_from(parse<checkpoint::Shard>(bytes)); }

std::string safetensors_name(DType type) {
  return type == DType::f32 ? "F32" : type == DType::bf16 ? "BF16" : "I32";
}

std::string shard_name(uint32_t number) { return fmt::format("shard-{:05}.safetensors", number); }

std::string checkpoint_name(int64_t step) { return fmt::format("{}{:08}", kStepPrefix, step); }

std::optional<int64_t> step_of_checkpoint(const std::string& name) {
  if (!name.starts_with(kStepPrefix)) return std::nullopt;
  int64_t step = -1;
  std::from_chars(name.data() + kStepPrefix.size(), name.data() + name.size(), step);
  return step >= 0 && name == checkpoint_name(step) ? std::optional(step) : std::nullopt;
}

}  // namespace weft
