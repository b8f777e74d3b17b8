#include "runtime/checkpoint/checkpoint.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "layouts/messages.h"
#include "runtime/files/files.h"

namespace weft {
namespace {

namespace fs = std::filesystem;

// A file that cannot be opened, or that ends early, is damage too.
template <class Read>
auto as_damage(Read read) {
  try {
    return read();
  } catch (const InputError& error) {
    throw DamagedCheckpoint(error.what());
  }
}

// Reads one piece from front to back, a checked block at a time.
class PieceReader {
 public:
  PieceReader(const fs::path& path, int64_t start, int64_t bytes, const SavedPiece& piece)
      : file_(path), start_(start), bytes_(bytes), piece_(piece) {}

  void read(int64_t offset, std::byte* out, int64_t bytes) {
    while (bytes > 0) {
      fetch(offset / kChecksumBlock);
      const int64_t within = offset % kChecksumBlock;
      const int64_t taken = std::min(bytes, kChecksumBlock - within);
      std::memcpy(out, block_.data() + within, taken);
      offset += taken;
      out += taken;
      bytes -= taken;
    }
  }

 private:
  void fetch(int64_t number) {
    if (number == number_) return;
    const int64_t at = number * kChecksumBlock;
    block_.resize(std::min(kChecksumBlock, bytes_ - at));
    file_.read(start_ + at, block_.data(), std::ssize(block_));
    if (hash_bytes(block_) != piece_.checksums[number]) {
      refuse("{} does not match its checksum after byte {}.", file_.name(),
             format_count(start_ + at));
    }
    number_ = number;
  }

  InputFile file_;
  int64_t start_, bytes_;
  const SavedPiece& piece_;
  std::string block_;
  int64_t number_ = -1;
};

// Calls visit(offset in `from`, offset in `to`, count) for each stretch of `common` that is dense
// in both, in ascending order.
template <class Visit>
void each_stretch(const Box& common, const Box& from, const Box& to, Visit visit) {
  size_t outer = common.size();
  int64_t count = 1;
  while (outer > 0) {
    count *= common[--outer].size();
    if (common[outer] != from[outer] || common[outer] != to[outer]) break;
  }
  for (int64_t stretch = 0; stretch < volume(common) / count; ++stretch) {
    int64_t rest = stretch, source = 0, target = 0, source_stride = 1, target_stride = 1;
    for (size_t d = common.size(); d-- > 0;) {
      int64_t index = common[d].begin;
      if (d < outer) {
        index += rest % common[d].size();
        rest /= common[d].size();
      }
      source += (index - from[d].begin) * source_stride;
      target += (index - to[d].begin) * target_stride;
      source_stride *= from[d].size();
      target_stride *= to[d].size();
    }
    visit(source, target, count);
  }
}

void check_shard(const fs::path& path, const Shard& shard, int64_t bytes) {
  const InputFile file(path);
  if (file.size() != bytes) {
    refuse("{} {}: it has {} bytes, not {}.", file.name(),
           file.size() < bytes ? "is cut short" : "has grown", format_count(file.size()),
           format_count(bytes));
  }
  std::string header(shard.header_bytes, '\0');
  file.read(0, header.data(), shard.header_bytes);
  if (hash_bytes(header) != shard.header_checksum) {
    refuse("The header of {} does not match its checksum.", file.name());
  }
}

std::string describe(DType type, const std::vector<int64_t>& shape) {
  return fmt::format("{}[{}]", name_of(type), fmt::join(shape, ", "));
}

}  // namespace

Checkpoint::Checkpoint(fs::path folder) : folder_(std::move(folder)) {
  manifest_ = decode_manifest(
      as_damage([&] { return read_whole_file(folder_ / kManifestName, kMaxManifestBytes); }));
  for (const Shard& shard : manifest_.shards) {
    as_damage(
        [&] { check_shard(folder_ / shard_name(shard.number), shard, manifest_.bytes_of(shard)); });
  }
  for (size_t t = 0; t < tensors().size(); ++t) index_[tensors()[t].name] = t;
}

const SavedTensor* Checkpoint::find(const std::string& name) const {
  const auto found = index_.find(name);
  return found == index_.end() ? nullptr : &tensors()[found->second];
}

void Checkpoint::read_bytes(const SavedTensor& tensor, const Box& box, std::byte* out) const {
  const int64_t width = size_of(tensor.type);
  int64_t covered = 0;
  for (const Shard& shard : manifest_.shards) {
    int64_t end = shard.header_bytes;
    for (const SavedPiece& piece : shard.pieces) {
      const int64_t start = std::exchange(end, end + manifest_.bytes_of(piece));
      if (&tensors()[piece.tensor] != &tensor) continue;
      const Box common = intersect(piece.box, box);
      if (volume(common) == 0) continue;
      covered += volume(common);
      as_damage([&] {
        PieceReader reader(folder_ / shard_name(shard.number), start, end - start, piece);
        each_stretch(common, piece.box, box, [&](int64_t source, int64_t target, int64_t count) {
          reader.read(source * width, out + target * width, count * width);
        });
      });
    }
  }
  if (covered != volume(box)) {
    throw DamagedCheckpoint(
        fmt::format("Its pieces do not cover {}.", printable(tensor.name, 200)));
  }
}

void Checkpoint::read(const std::string& name, const Box& box, std::span<float> out) const {
  const SavedTensor* tensor = find(name);
  if (tensor == nullptr) refuse("{} has no tensor {}.", folder_.string(), name);
  if (box.size() != tensor->shape.size() ||
      volume(intersect(box, tensor->whole())) != volume(box) || volume(box) != std::ssize(out)) {
    refuse("{} has {} as {}, which does not fit the model.", folder_.string(), name,
           describe(tensor->type, tensor->shape));
  }
  if (tensor->type == DType::bf16) {
    std::vector<uint16_t> halves(out.size());
    read_bytes(*tensor, box, reinterpret_cast<std::byte*>(halves.data()));
    std::transform(halves.begin(), halves.end(), out.begin(),
                   [](uint32_t half) { return std::bit_cast<float>(half << 16); });
    return;
  }
  read_bytes(*tensor, box, reinterpret_cast<std::byte*>(out.data()));
  if (tensor->type == DType::i32) {
    for (float& x : out) x = static_cast<float>(std::bit_cast<int32_t>(x));
  }
}

void Checkpoint::load(const std::vector<StoredTensor>& tensors, Device& device) const {
  constexpr size_t kShown = 6;
  std::vector<std::string> differences;
  for (const StoredTensor& tensor : tensors) {
    const SavedTensor* saved = find(tensor.name);
    if (saved != nullptr && saved->shape == tensor.shape && saved->type == tensor.type) continue;
    differences.push_back(
        fmt::format("{} is {} there and {} here", tensor.name,
                    saved == nullptr ? "missing" : describe(saved->type, saved->shape),
                    describe(tensor.type, tensor.shape)));
  }
  if (differences.size() > kShown) {
    differences[kShown] = fmt::format("and {} more", differences.size() - kShown);
    differences.resize(kShown + 1);
  }
  if (!differences.empty()) {
    refuse("{} is of another model or optimizer:\n  {}", folder_.string(),
           join(differences, "\n  "));
  }

  std::vector<std::byte> bytes;
  for (const StoredTensor& tensor : tensors) {
    bytes.resize(volume(tensor.box) * size_of(tensor.type));
    if (bytes.empty()) continue;
    read_bytes(*find(tensor.name), tensor.box, bytes.data());
    device.write_state(tensor.offset, bytes);
  }
}

std::vector<fs::path> list_checkpoints(const fs::path& run) {
  std::error_code ignored;
  if (!fs::is_directory(run / kCheckpointsName, ignored)) return {};
  std::map<int64_t, fs::path> by_step;
  for (const fs::directory_entry& entry : list_folder(run / kCheckpointsName)) {
    if (const auto step = step_of_checkpoint(entry.path().filename()))
      by_step[*step] = entry.path();
  }
  std::vector<fs::path> folders;
  folders.reserve(by_step.size());
  for (const auto& entry : by_step) folders.push_back(entry.second);
  return folders;
}

std::optional<Checkpoint> use_newest_checkpoint(Cluster& cluster, const fs::path& run,
                                                const std::function<void(const Checkpoint&)>& use) {
  std::vector<fs::path> left;  // Rank 0 alone lists them, so that all try the same.
  cluster.together([&] {
    std::error_code ignored;
    if (cluster.rank() != 0) return;
    left = fs::exists(run / kManifestName, ignored) ? std::vector{run} : list_checkpoints(run);
  });
  std::string report;
  for (;;) {
    const std::string folder = cluster.broadcast(left.empty() ? "" : left.back().string());
    if (folder.empty() && report.empty()) return std::nullopt;
    if (folder.empty()) refuse("{} has no whole checkpoint.{}", run.string(), report);
    if (!left.empty()) left.pop_back();

    std::optional<Checkpoint> checkpoint;
    std::string damage;
    cluster.together([&] {
      try {
        use(checkpoint.emplace(folder));
      } catch (const DamagedCheckpoint& error) {
        damage = error.what();
      }
    });
    for (const std::string& found : cluster.all_gather(damage)) {
      if (damage.empty()) damage = found;
    }
    if (!damage.empty()) {
      report += fmt::format("\n  {} is damaged: {}", folder, cluster.broadcast(damage));
      continue;
    }
    if (cluster.rank() == 0 && !report.empty()) {
      fmt::print(stderr, "weft: warning: using the earlier checkpoint {}.{}\n", folder, report);
    }
    return checkpoint;
  }
}

}  // namespace weft
