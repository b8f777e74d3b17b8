#include "runtime/files/watched_file.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "layouts/messages.h"
#include "layouts/status.h"
#include "runtime/cluster/descriptor.h"
#include "runtime/files/file_errors.h"

namespace weft {
namespace {

// sample() reads a file whole up to this size.
constexpr int64_t kComparedWhole = 16 << 20;
constexpr int64_t kSamples = 256, kSampleBytes = 4096;

// What this thread has read within check_reads_of(). Null outside it.
thread_local std::vector<const WatchedFile*>* used_files = nullptr;
struct sigaction earlier_bus_action;
size_t page_bytes;

bool same_time(timespec a, timespec b) { return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec; }

bool same_stamp(const struct stat& a, const struct stat& b) {
  return a.st_ino == b.st_ino && a.st_size == b.st_size && same_time(a.st_mtim, b.st_mtim) &&
         same_time(a.st_ctim, b.st_ctim);
}

}  // namespace

WatchedFile::WatchedFile(const std::filesystem::path& path, Access access)
    : name_(path.string()), file_(std::in_place, path), size_(file_->size()) {
  seen_ = file_->status();
  if (access == Access::read || size_ == 0) return;
  sample();
  static std::once_flag once;
  std::call_once(once, [] {
    page_bytes = sysconf(_SC_PAGESIZE);
    struct sigaction action {};
    action.sa_sigaction = on_bus_error;
    action.sa_flags = SA_SIGINFO;
    sigaction(SIGBUS, &action, &earlier_bus_action);
  });
  void* address = mmap(nullptr, size_, PROT_READ, MAP_PRIVATE, file_->descriptor(), 0);
  if (address == MAP_FAILED) fail("cannot map {}: {}", name_, describe_errno());
  mapping_ = static_cast<char*>(address);
}

WatchedFile::~WatchedFile() {
  if (mapping_ != nullptr) munmap(mapping_, size_);
}

// A mapped page that the file no longer has becomes zeros, which the check then rejects. Any other
// bus error is left to come again, under the action that there was before.
void WatchedFile::on_bus_error(int signal, siginfo_t* fault, void* /*context*/) {
  const auto address = reinterpret_cast<uintptr_t>(fault->si_addr);
  for (size_t i = 0; used_files != nullptr && i < used_files->size(); ++i) {
    const WatchedFile& file = *(*used_files)[i];
    const size_t offset = address - reinterpret_cast<uintptr_t>(file.mapping_);
    if (file.mapping_ == nullptr || offset >= static_cast<size_t>(file.size_)) continue;
    file.lost_a_page_ = true;
    if (mmap(file.mapping_ + offset / page_bytes * page_bytes, page_bytes, PROT_READ,
             MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED) {
      return;
    }
  }
  sigaction(signal, &earlier_bus_action, nullptr);
  raise(signal);
}

void WatchedFile::note_use() const {
  if (used_files != nullptr && std::ranges::count(*used_files, this) == 0)
    used_files->push_back(this);
}

void WatchedFile::read(int64_t offset, void* out, int64_t bytes) const {
  note_use();
  file_ ? file_->read(offset, out, bytes) : InputFile(name_).read(offset, out, bytes);
  if (used_files != nullptr) return;
  const std::lock_guard lock(mutex_);
  if (std::ssize(samples_) == 4 * kSamples) return;
  samples_.push_back(
      {offset, bytes, hash_bytes({static_cast<char*>(out), static_cast<size_t>(bytes)})});
  sampled_bytes_ += bytes;
}

std::string_view WatchedFile::bytes() const {
  note_use();
  return {mapping_, static_cast<size_t>(size_)};
}

void WatchedFile::sample() {
  const bool whole = size_ <= kComparedWhole;
  const int64_t length = whole ? kComparedWhole / kSamples : kSampleBytes;
  std::string block;
  for (int64_t i = 0; i < kSamples; ++i) {
    const int64_t at = whole ? i * length : (size_ - length) / (kSamples - 1) * i;
    if (at >= size_) break;
    block.resize(std::min(length, size_ - at));
    read(at, block.data(), std::ssize(block));
  }
}

bool WatchedFile::has_its_samples(const InputFile& file) const {
  std::string block;
  return std::ranges::all_of(samples_, [&](const Sample& sample) {
    block.resize(sample.bytes);
    file.read(sample.offset, block.data(), sample.bytes);
    return hash_bytes(block) == sample.hash;
  });
}

// New times alone are no change: people touch files to keep them from a scratch disk's purge.
void WatchedFile::check() const {
  std::optional<InputFile> reopened;
  if (std::error_code error; !file_ && !std::filesystem::exists(name_, error) && !error)
    refuse("{} has been removed during the run", name_);
  const InputFile& file = file_ ? *file_ : reopened.emplace(name_);
  const struct stat now = file.status();
  if (now.st_size < size_) {
    refuse("{} has been cut short during the run, from {} bytes to {}", name_, format_count(size_),
           format_count(now.st_size));
  }
  const std::lock_guard lock(mutex_);
  const bool touched = !same_stamp(now, seen_);
  if (touched && !has_its_samples(file)) refuse("{} has been rewritten during the run", name_);
  if (lost_a_page_)
    throw StatusError(kRetryStatus, fmt::format("a part of {} could not be read", name_));
  const bool written = !same_time(now.st_mtim, seen_.st_mtim);
  if (!warned_ && (now.st_size > size_ || (written && sampled_bytes_ + kSampleBytes < size_))) {
    warned_ = true;
    fmt::print(stderr, "weft: warning: {} {}\n", name_,
               now.st_size > size_
                   ? "has grown during the run. The rest is not used, and --resume will refuse it"
                   : "was touched or written to during the run. Samples of it are as they were, so "
                     "the run goes on");
  }
  seen_ = now;
}

void WatchedFile::check_reads_of(const std::function<void()>& reads) {
  std::vector<const WatchedFile*> used;
  used_files = &used;
  std::exception_ptr failure;
  try {
    reads();
  } catch (...) {
    failure = std::current_exception();
  }
  used_files = nullptr;
  for (const WatchedFile* file : used) patiently([&] { file->check(); });
  if (failure) std::rethrow_exception(failure);
}

}  // namespace weft
