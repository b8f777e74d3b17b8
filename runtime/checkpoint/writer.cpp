#include "runtime/checkpoint/writer.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>
#include <map>
#include <utility>

#include "layouts/messages.h"
#include "layouts/status.h"
#include "runtime/checkpoint/checkpoint.h"
#include "runtime/checkpoint/run_folder.h"
#include "runtime/checkpoint/run_lock.h"
#include "runtime/checkpoint/share_out.h"
#include "runtime/checkpoint/shared_folder.h"
#include "runtime/cluster/descriptor.h"
#include "runtime/cluster/news.h"
#include "runtime/files/file_errors.h"
#include "runtime/files/files.h"

namespace weft {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kPartial = ".partial";

// Whether no exponent is all ones. Blocks of 64 let the compiler use vectors.
template <class Bits>
bool finite(std::span<const std::byte> bytes, Bits exponent) {
  const auto* values = reinterpret_cast<const Bits*>(bytes.data());
  const size_t count = bytes.size() / sizeof(Bits);
  Bits bad = 0;
  size_t i = 0;
  for (; i + 64 <= count; i += 64) {
    for (size_t j = 0; j < 64; ++j) bad |= (values[i + j] & exponent) == exponent;
  }
  for (; i < count; ++i) bad |= (values[i] & exponent) == exponent;
  return bad == 0;
}

bool finite(std::span<const std::byte> bytes, DType type) {
  if (type == DType::bf16) return finite<uint16_t>(bytes, 0x7F80);
  return type == DType::i32 || finite<uint32_t>(bytes, 0x7F800000);
}

void sync(const fs::path& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  // Some file systems cannot sync a folder, and say EINVAL.
  if (!file || (fsync(file.get()) != 0 && errno != EINVAL)) throw_errno<Error>("cannot sync", path);
}

fs::path with_suffix(fs::path path, std::string_view suffix) { return path += suffix; }

void clear_leftovers(const fs::path& run, std::optional<int64_t> resumed_step) {
  fs::create_directories(run / kCheckpointsName);
  sync(run);
  remove_partial_files(run);
  for (const fs::directory_entry& entry : list_folder(run / kCheckpointsName)) {
    const fs::path& path = entry.path();
    if (path.extension() == kPartial && step_of_checkpoint(path.stem())) fs::remove_all(path);
    if (step_of_checkpoint(path.filename()) > resumed_step) {
      fs::remove_all(with_suffix(path, ".damaged"));
      fs::rename(path, with_suffix(path, ".damaged"));
    }
  }
}

}  // namespace

CheckpointWriter::CheckpointWriter(Cluster& cluster, Device& device, const fs::path& run,
                                   std::vector<StoredTensor> tensors,
                                   std::optional<int64_t> resumed_step)
    : cluster_(cluster),
      device_(device),
      run_(run),
      tensors_(std::move(tensors)),
      offsets_{0},
      last_step_(resumed_step),
      digests_(tensors_.size()) {
  manifest_.tensors = share_out(tensors_);
  for (const StoredTensor& tensor : tensors_)
    offsets_.push_back(offsets_.back() + ceil_div(tensor.bytes(), 64) * 64);
  cluster_.together([&] {
    copy_ = SharedMemory(-1, offsets_.back());
    madvise(copy_.data(), copy_.size(), MADV_HUGEPAGE);  // Only advice: fewer page faults.
    if (cluster_.rank() == 0) patiently([&] { clear_leftovers(run_, resumed_step); });
  });
}

CheckpointWriter::~CheckpointWriter() {
  if (task_.valid()) task_.wait();
}

std::span<std::byte> CheckpointWriter::copy_of(size_t tensor) const {
  return copy_.bytes().subspan(offsets_[tensor], tensors_[tensor].bytes());
}

fs::path CheckpointWriter::partial_folder() const {
  return with_suffix(run_ / kCheckpointsName / checkpoint_name(manifest_.state.step), kPartial);
}

void CheckpointWriter::prepare() {
  if (task_.valid()) return;
  task_ = std::async(std::launch::async,
                     [this] { std::fill_n(copy_.data(), copy_.size(), std::byte{0}); });
}

void CheckpointWriter::save(const RunState& state) {
  if (last_step_ == state.step) return;
  finish();
  if (task_.valid()) task_.get();
  for (size_t t = 0; t < tensors_.size(); ++t) {
    if (!copy_of(t).empty()) device_.read_state(tensors_[t].offset, copy_of(t));
  }
  manifest_.state = state;
  last_step_ = state.step;
  activity_ = Activity::writing;
  task_ = std::async(std::launch::async, [this] { write(); });
}

void CheckpointWriter::write() {
  std::vector<PieceToWrite> pieces;
  for (uint32_t t = 0; t < tensors_.size(); ++t) {
    const StoredTensor& tensor = tensors_[t];
    const std::span<const std::byte> bytes = copy_of(t);
    std::vector<uint64_t> checksums;
    for (size_t at = 0; at < bytes.size(); at += kChecksumBlock) {
      const auto block = bytes.subspan(at, std::min<size_t>(kChecksumBlock, bytes.size() - at));
      if (!finite(block, tensor.type)) {
        fail("{} is not finite after step {}, so no checkpoint was saved. Try a lower --lr.",
             tensor.name, manifest_.state.step);
      }
      checksums.push_back(hash_bytes(bytes_of(block)));
    }
    digests_[t] = hash_bytes(bytes_of(checksums));
    if (!bytes.empty() && writes(tensor, manifest_.tensors[t], cluster_.rank()))
      pieces.push_back({t, tensor.box, bytes, std::move(checksums)});
  }
  shard_ = {};
  patiently([&] {
    forget_missing_names(partial_folder());
    if (std::error_code error; !fs::create_directory(partial_folder(), error) && error) {
      throw FileError<Error>(
          error.value(),
          fmt::format("Cannot make {}: {}.", partial_folder().string(), error.message()));
    }
    if (!pieces.empty()) shard_ = write_shard(partial_folder(), cluster_.rank(), manifest_, pieces);
  });
}

// Tensors that are replicated along the same axes share one digest, so that what the ranks send
// does not grow with the tensors. Only a mismatch is looked into.
void CheckpointWriter::check_replicas() {
  std::map<std::vector<RankAxis>, uint64_t> by_axes;
  for (size_t t = 0; t < tensors_.size(); ++t) {
    uint64_t& digest = by_axes[tensors_[t].spread.replicas];
    if (tensors_[t].bytes() > 0) digest = hash_bytes(tensors_[t].name, digest ^ digests_[t]);
  }
  std::vector<uint64_t> mine;
  mine.reserve(by_axes.size());
  for (const auto& entry : by_axes) mine.push_back(entry.second);
  const std::vector<std::string> all = cluster_.all_gather(bytes_of(mine));
  const auto differ = [](std::string_view a, std::string_view b, size_t number) {
    return a.substr(number * sizeof(uint64_t), sizeof(uint64_t)) !=
           b.substr(number * sizeof(uint64_t), sizeof(uint64_t));
  };
  for (int rank = 0; rank < cluster_.size(); ++rank) {
    size_t number = 0;
    for (const auto& entry : by_axes) {
      const int first = rank - replica_offset(entry.first, rank);
      if (!differ(all[rank], all[first], number++)) continue;
      const std::string ours = cluster_.broadcast(std::string(bytes_of(digests_)), rank);
      const std::string theirs = cluster_.broadcast(std::string(bytes_of(digests_)), first);
      size_t t = 0;
      while (tensors_[t].spread.replicas != entry.first || !differ(ours, theirs, t)) ++t;
      throw StatusError(lost_status(), fmt::format("{}: Replicas have drifted apart: after step "
                                                   "{}, {} differs from its copy on {}, so no "
                                                   "checkpoint was saved. Suspect faulty hardware "
                                                   "or unlike machines, and run weft doctor.",
                                                   cluster_.name_of(rank), manifest_.state.step,
                                                   tensors_[t].name, cluster_.name_of(first)));
    }
  }
}

void CheckpointWriter::commit() const {
  require_own_lock(run_);
  const fs::path partial = partial_folder();
  patiently([&] { write_whole_file(partial / kManifestName, encode_manifest(manifest_)); });
  try {
    Checkpoint(partial).check_sizes();
  } catch (const DamagedCheckpoint& error) {
    fail("The new checkpoint cannot be read back: {} All hosts need --out on a shared file system.",
         error.what());
  }
  // After a power cut, the steps before the checkpoint must still have their lines.
  patiently([&] {
    if (fs::exists(run_ / kMetricsName)) sync(run_ / kMetricsName);
  });
  patiently([&] { fs::rename(partial, fs::path(partial).replace_extension()); });
  patiently([&] { sync(partial.parent_path()); });
  tell_watcher(News::saved, std::to_string(manifest_.state.step));

  // An old one is renamed first, so that half of it is never taken for a checkpoint.
  const std::vector<fs::path> all = list_checkpoints(run_);
  for (size_t i = 0; i + kCheckpointsKept < all.size(); ++i) {
    std::error_code in_use;  // The next start clears what a reader on NFS keeps alive.
    fs::rename(all[i], with_suffix(all[i], kPartial), in_use);
    fs::remove_all(with_suffix(all[i], kPartial), in_use);
  }
}

void CheckpointWriter::advance(bool wait) {
  while (activity_ != Activity::idle) {
    const bool busy =
        task_.valid() && task_.wait_for(std::chrono::seconds(0)) != std::future_status::ready;
    if (!wait && cluster_.any(busy)) return;
    const Activity ended = std::exchange(activity_, Activity::idle);
    try {
      cluster_.together([&] {
        if (task_.valid()) task_.get();
      });
      if (ended == Activity::committing) return;
      check_replicas();
    } catch (const Error& error) {
      // After a failure that is retried, the folder may be the next job's already.
      std::error_code ignored;
      if (cluster_.rank() == 0 && status_of(error) != kRetryStatus)
        fs::remove_all(partial_folder(), ignored);
      last_step_.reset();
      throw;
    }
    manifest_.shards.clear();
    for (const std::string& entry : cluster_.all_gather(encode_shard(shard_))) {
      Shard shard = decode_shard(entry);
      if (shard.bytes > 0) manifest_.shards.push_back(std::move(shard));
    }
    if (cluster_.rank() == 0) task_ = std::async(std::launch::async, [this] { commit(); });
    activity_ = Activity::committing;
  }
}

}  // namespace weft
