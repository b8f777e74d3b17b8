#include "runtime/checkpoint/checkpoint.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "layouts/messages.h"
#include "runtime/checkpoint/shared_folder.h"
#include "runtime/files/file_errors.h"
#include "runtime/files/files.h"

namespace weft {
namespace {

namespace fs = std::filesystem;

// Wrong content is damage, and so is a file that is missing. Any other error of the system says
// nothing about the checkpoint.
void as_damage(const std::function<void()>& read) {
  try {
    patiently(read);
  } catch (const InputError& error) {
    const int code = system_cause_of(error);
    if (code != 0 && code != ENOENT && code != ENOTDIR) fail("{}", error.what());
    throw DamagedCheckpoint(error.what());
  }
}

std::string describe(DType type, const std::vector<int64_t>& shape) {
  return fmt::format("{}[{}]", name_of(type), fmt::join(shape, ", "));
}

}  // namespace

Checkpoint::Checkpoint(fs::path folder) : folder_(std::move(folder)) {
  std::string bytes;
  as_damage([&] {
    forget_missing_names(folder_ / kManifestName);
    bytes = read_whole_file(folder_ / kManifestName, kMaxManifestBytes);
  });
  manifest_ = decode_manifest(bytes);
  for (uint32_t t = 0; t < tensors().size(); ++t) index_[tensors()[t].name] = t;
}

void Checkpoint::check_sizes() const {
  for (const Shard& shard : manifest_.shards) as_damage([&] { check_shard_size(folder_, shard); });
}

const SavedTensor* Checkpoint::find(const std::string& name) const {
  const auto found = index_.find(name);
  return found == index_.end() ? nullptr : &tensors()[found->second];
}

void Checkpoint::read_bytes(const SavedTensor& tensor, const Box& box, std::byte* out) const {
  int64_t covered = 0;
  for (const RankBox& piece : tensor.pieces_in(box)) {
    const Shard* shard = manifest_.find_shard(piece.rank);
    if (shard == nullptr) break;
    covered += volume(intersect(piece.box, box));
    as_damage([&] {
      const ShardIndex& index = shards_.try_emplace(piece.rank, folder_, *shard).first->second;
      index.read(index_.at(tensor.name), piece.box, size_of(tensor.type), box, out);
    });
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
  std::map<int64_t, fs::path> by_step;
  // To take a folder that falters for an empty one would start the run afresh.
  patiently([&] {
    try {
      for (const fs::directory_entry& entry : list_folder(run / kCheckpointsName)) {
        if (const auto step = step_of_checkpoint(entry.path().filename()))
          by_step[*step] = entry.path();
      }
    } catch (const FileError<InputError>& error) {
      if (error.code != ENOENT && error.code != ENOTDIR && error.code != ENAMETOOLONG) throw;
    }
  });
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
