#include "runtime/checkpoint/run_lock.h"

#include <fcntl.h>
#include <sys/file.h>

#include <chrono>
#include <thread>

#include "layouts/messages.h"
#include "layouts/status.h"
#include "runtime/checkpoint/checkpoint.h"
#include "runtime/checkpoint/run_folder.h"
#include "runtime/checkpoint/shared_folder.h"
#include "runtime/files/file_errors.h"
#include "runtime/files/files.h"

namespace weft {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

// The ranks of a killed job take a moment to go.
constexpr double kMoment = 3;

// Gives 0, or flock's errno.
int lock_within(const Descriptor& file, double seconds) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::duration<double>(seconds);
  while (flock(file.get(), LOCK_EX | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK || std::chrono::steady_clock::now() > deadline) return errno;
    std::this_thread::sleep_for(20ms);
  }
  return 0;
}

Descriptor lock(const fs::path& run, const std::string& host, double patience) {
  std::error_code error;
  fs::create_directories(run, error);
  if (error) refuse("Cannot make the folder {}: {}.", run.string(), error.message());
  const fs::path path = run / ".lock";
  Descriptor file;
  patiently(
      [&] {
        file = Descriptor(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666));
        if (file) return;
        const int code = errno;
        throw FileError<InputError>(
            code, fmt::format("Cannot write in {}: {}.", run.string(), describe_errno(code)));
      },
      Denial::lasts);

  const auto in_use = [&] {
    return fmt::format("{} is in use by another job ({}).", run.string(),
                       printable(read_head(path), 200));
  };
  int code = lock_within(file, kMoment);
  if (code == EWOULDBLOCK && patience > kMoment) {
    fmt::print(stderr, "weft: note: {} Waiting for it to end.\n", in_use());
    code = lock_within(file, patience - kMoment);
  }
  if (code == EWOULDBLOCK) {
    throw_with_status(patience > 0 ? kRetryStatus : kWrongInputStatus,
                      in_use() + " Stop that job, or choose another --out.");
  }
  if (code != 0) {
    fmt::print(stderr, "weft: warning: cannot lock {} ({}), so a second job is not kept out.\n",
               run.string(), describe_errno(code));
  }
  const std::string owner = fmt::format("process {} on {}", getpid(), host);
  if (ftruncate(file.get(), 0) != 0 || write(file.get(), owner.data(), owner.size()) < 0) {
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

RunLock::RunLock(Cluster& cluster, const fs::path& run, bool resume, double patience) {
  std::string refusal;  // It is about the job, so it should name no rank.
  int status = 0;
  try {
    if (cluster.rank() == 0) {
      file_ = lock(run, cluster.nodes().front().host, patience);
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
