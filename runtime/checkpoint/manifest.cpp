#include "runtime/checkpoint/manifest.h"

#include <algorithm>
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
constexpr int64_t kMaxShards = 1 << 20;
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
  message.set_bytes(shard.bytes);
}

Shard shard_from(const checkpoint::Shard& message) {
  return {message.number(), message.header_bytes(), message.header_checksum(), message.bytes()};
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
  int64_t pieces = 1, last_shard = message.first_shard();
  for (const checkpoint::Cut& cut : message.cuts()) {
    require(cut.dimension() < tensor.shape.size() && cut.parts() > 1 && cut.stride() < kMaxShards &&
                (pieces *= cut.parts()) <= kMaxShards,
            "has a tensor with an impossible cut");
    last_shard += int64_t{cut.parts() - 1} * cut.stride();
    tensor.cuts.push_back({static_cast<int>(cut.dimension()),
                           {static_cast<int>(cut.parts()), static_cast<int>(cut.stride())}});
  }
  require(last_shard < kMaxShards, "has a tensor beyond the last shard");
  tensor.first_shard = static_cast<int>(message.first_shard());
  return tensor;
}

// Version 1 lists every piece with its shard.
void take_listed_pieces(const checkpoint::Shard& message, Shard& shard,
                        std::vector<SavedTensor>& tensors) {
  shard.bytes = shard.header_bytes;
  for (const checkpoint::Piece& entry : message.pieces()) {
    require(entry.tensor() < tensors.size(), "has a piece of no tensor");
    SavedTensor& tensor = tensors[entry.tensor()];
    const Box whole = tensor.whole();
    require(entry.begin_size() == std::ssize(whole) && entry.end_size() == std::ssize(whole),
            "has a piece of another shape than its tensor");
    Box box;
    for (int d = 0; d < entry.begin_size(); ++d) {
      box.push_back({entry.begin(d), entry.end(d)});
      require(!box[d].empty() && whole[d].contains(box[d]), "has a piece outside its tensor");
    }
    const int64_t bytes = volume(box) * size_of(tensor.type);
    // This also bounds the sum of all sizes, by the manifest's own.
    require(entry.checksums_size() == ceil_div(bytes, kChecksumBlock),
            "has a piece without its checksums");
    shard.bytes += bytes;
    shard.index.insert(shard.index.end(), {entry.tensor(), static_cast<uint64_t>(bytes)});
    shard.index.insert(shard.index.end(), entry.checksums().begin(), entry.checksums().end());
    tensor.listed.push_back({static_cast<int>(shard.number), std::move(box)});
  }
}

void check_listed_pieces(const SavedTensor& tensor) {
  int64_t covered = 0;
  for (const RankBox& piece : tensor.listed) covered += volume(piece.box);
  require(covered == volume(tensor.whole()), "has pieces that do not add up to their tensor");
}

}  // namespace

Box SavedTensor::whole() const {
  Box box;
  for (int64_t size : shape) box.push_back({0, size});
  return box;
}

std::vector<RankBox> SavedTensor::pieces_in(const Box& box) const {
  if (listed.empty()) return weft::pieces_in(whole(), cuts, first_shard, box);
  std::vector<RankBox> pieces;
  for (const RankBox& piece : listed) {
    if (volume(intersect(piece.box, box)) > 0) pieces.push_back(piece);
  }
  return pieces;
}

const Shard* Manifest::find_shard(int number) const {
  const auto wanted = static_cast<uint32_t>(number);
  const auto found = std::ranges::lower_bound(shards, wanted, {}, &Shard::number);
  return found != shards.end() && found->number == wanted ? &*found : nullptr;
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
    entry.set_first_shard(tensor.first_shard);
    for (const DimensionCut& cut : tensor.cuts) {
      checkpoint::Cut& added = *entry.add_cuts();
      added.set_dimension(cut.dimension);
      added.set_parts(cut.axis.parts);
      added.set_stride(cut.axis.stride);
    }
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
  require(envelope.version() > 0, "has no version");
  if (envelope.version() > kCheckpointVersion) {
    refuse("The checkpoint has format version {}, and this weft reads up to {}. Use a newer weft.",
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
  const bool lists_pieces = envelope.version() == 1;
  for (const checkpoint::Shard& entry : message.shards()) {
    Shard shard = shard_from(entry);
    require(shard.number < kMaxShards &&
                (manifest.shards.empty() || manifest.shards.back().number < shard.number),
            "lists its shards out of order");
    require(shard.header_bytes > 0 && shard.header_bytes <= kMaxHeaderBytes,
            "has a shard with an impossible header");
    if (lists_pieces) take_listed_pieces(entry, shard, manifest.tensors);
    require(shard.bytes >= shard.header_bytes, "has a shard that is shorter than its header");
    manifest.shards.push_back(std::move(shard));
  }
  if (lists_pieces) std::ranges::for_each(manifest.tensors, check_listed_pieces);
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
