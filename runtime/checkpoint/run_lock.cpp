#include "runtime/checkpoint/run_lock.h"

#include <fcntl.h>
#include <sys/file.h>

#include <chrono>
#include <thread>

#include "layouts/messages.h"
#include "runtime/checkpoint/checkpoint.h"
#include "runtime/checkpoint/run_folder.h"
#include "runtime/checkpoint/shared_folder.h"
#include "runtime/files/files.h"

namespace weft {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

// The ranks of a killed job take a moment to go.
template <class Predicate>
bool soon(Predicate holds) {
  const auto deadline = std::chrono::steady_clock::now() + 3s;
  while (!holds()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(20ms);
  }
  return true;
}

Descriptor lock(const fs::path& run, const std::string& host) {
  std::error_code error;
  fs::create_directories(run, error);
  if (error) refuse("Cannot make the folder {}: {}.", run.string(), error.message());
  const fs::path path = run / ".lock";
  Descriptor file(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666));
  if (!file) refuse("Cannot write in {}: {}.", run.string(), describe_errno());

  int code = 0;
  if (!soon([&] {
        code = flock(file.get(), LOCK_EX | LOCK_NB) == 0 ? 0 : errno;
        return code != EWOULDBLOCK;
      })) {
    refuse("{} is in use by another job ({}). Stop that job, or choose another --out.",
           run.string(), printable(read_head(path), 200));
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

RunLock::RunLock(Cluster& cluster, const fs::path& run, bool resume) {
  std::string refusal;  // It is about the job, so it should name no rank.
  try {
    if (cluster.rank() == 0) {
      file_ = lock(run, cluster.nodes().front().host);
      if (!resume && holds_a_run(run)) {
        refuse("{} already holds a run. Continue it with --resume, or choose another --out.",
               run.string());
      }
    }
  } catch (const InputError& error) {
    refusal = error.what();
  }
  refusal = cluster.broadcast(refusal);
  if (!refusal.empty()) throw InputError(refusal);
  if (cluster.size() > 1) require_shared(cluster, run);
}

}  // namespace weft
