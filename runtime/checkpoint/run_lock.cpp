#include "runtime/checkpoint/run_lock.h"

#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>
#include <chrono>
#include <thread>

#include "layouts/messages.h"
#include "layouts/status.h"
#include "runtime/checkpoint/checkpoint.h"
#include "runtime/checkpoint/run_folder.h"
#include "runtime/checkpoint/shared_folder.h"
#include "runtime/cluster/news.h"
#include "runtime/cluster/resources.h"
#include "runtime/files/file_errors.h"
#include "runtime/files/files.h"

namespace weft {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

// The ranks of a killed job take a moment to go.
constexpr double kMoment = 3;
constexpr const char* kLockName = ".lock";

// Gives 0, or flock's errno.
int lock_within(const Descriptor& file, double seconds) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::duration<double>(seconds);
  while (flock(file.get(), LOCK_EX | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK || std::chrono::steady_clock::now() > deadline) return errno;
    std::this_thread::sleep_for(20ms);
  }
  return 0;
}

Descriptor open_lock(const fs::path& run) {
  Descriptor file;
  const auto work = [&] {
    file = Descriptor(
        open((run / kLockName).c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666));
    if (!file) throw_errno<InputError>("cannot write in", run);
  };
  patiently(work, Denial::lasts);
  return file;
}

// What this process writes into the lock.
std::string own_name() {
  const char* attempt = std::getenv(kAttemptVariable);
  return fmt::format("process {} on {}{}", getpid(), host_name(),
                     attempt != nullptr ? std::string(", of ") + attempt : "");
}

// A host that has frozen or crashed may keep its lock for good. If the weft that started this job
// also started the holder, and has given it up, the files get new identities. Should the holder
// wake, it writes to the old ones, and require_own_lock() stops its save.
bool take_over(const fs::path& run) {
  const std::string holder = read_head(run / kLockName);
  const auto is_holder = [&](const LostAttempt& lost) { return holder.ends_with(" " + lost.id); };
  if (std::ranges::none_of(lost_attempts(), is_holder)) return false;
  fmt::print(stderr, "weft: note: taking {} from the lost job ({}).\n", run.string(), holder);
  if (fs::exists(run / kMetricsName))
    write_whole_file(run / kMetricsName, read_whole_file(run / kMetricsName, INT64_MAX));
  fs::remove(run / kLockName);
  return true;
}

Descriptor lock(const fs::path& run, double patience) {
  std::error_code error;
  fs::create_directories(run, error);
  if (error) refuse("Cannot make the folder {}: {}.", run.string(), error.message());
  const fs::path path = run / kLockName;
  Descriptor file = open_lock(run);
  const auto in_use = [&] {
    return fmt::format("{} is in use by another job ({}).", run.string(),
                       printable(read_head(path), 200));
  };
  int code = lock_within(file, kMoment);
  if (code == EWOULDBLOCK && patience > kMoment) {
    fmt::print(stderr, "weft: note: {} Waiting for it to end.\n", in_use());
    code = lock_within(file, patience - kMoment);
  }
  if (code == EWOULDBLOCK && take_over(run)) code = lock_within(file = open_lock(run), 0);
  if (code == EWOULDBLOCK) {
    throw_with_status(patience > 0 ? kRetryStatus : kWrongInputStatus,
                      in_use() + " Stop that job, or choose another --out.");
  }
  if (code != 0) {
    fmt::print(stderr, "weft: warning: cannot lock {} ({}), so a second job is not kept out.\n",
               run.string(), describe_errno(code));
  }
  const std::string owner = own_name();
  if (ftruncate(file.get(), 0) != 0 || write(file.get(), owner.data(), owner.size()) < 0 ||
      fdatasync(file.get()) != 0) {
    fail("Cannot write {}: {}.", path.string(), describe_errno());
  }
  return file;
}

bool holds_a_run(const fs::path& run) {
  std::error_code missing;
  const auto metrics = fs::file_size(run / kMetricsName, missing);
  return (!missing && metrics > 0) || fs::exists(run / kSummaryName, missing) ||
         !list_checkpoints(run).empty();
}

}  // namespace

void require_own_lock(const fs::path& run) {
  if (!is_watched()) return;
  std::string holder;
  patiently([&] { holder = read_head(run / kLockName); });
  if (holder != own_name())
    throw StatusError(kRetryStatus, fmt::format("another job has taken {} over", run.string()));
}

RunLock::RunLock(Cluster& cluster, const fs::path& run, bool resume, double patience) {
  std::string refusal;  // It is about the job, so it should name no rank.
  int status = 0;
  try {
    if (cluster.rank() == 0) {
      file_ = lock(run, patience);
      if (!resume && holds_a_run(run)) {
        refuse("{} already holds a run. Continue it with --resume, or choose another --out.",
               run.string());
      }
    }
  } catch (const Error& error) {
    refusal = error.what();
    status = status_of(error);
  }
  refusal = cluster.broadcast(refusal);
  if (!refusal.empty())
    throw_with_status(std::stoi(cluster.broadcast(std::to_string(status))), refusal);
  if (cluster.size() > 1) require_shared(cluster, run);
}

}  // namespace weft
