#include "runtime/cluster/pulse.h"

#include <fcntl.h>
#include <poll.h>

#include <algorithm>
#include <cstdlib>

#include "layouts/messages.h"
#include "layouts/status.h"
#include "runtime/cluster/last_words.h"
#include "runtime/cluster/launcher.h"
#include "runtime/cluster/news.h"

namespace weft {
namespace {

// Less cannot tell a watcher that is gone from a busy mpirun.
constexpr double kShortestAbsence = 5;

bool has_new_input() {
  pollfd ready{STDIN_FILENO, POLLIN};
  char bytes[4096];
  return poll(&ready, 1, 0) > 0 && read(STDIN_FILENO, bytes, sizeof bytes) > 0;
}

}  // namespace

Pulse::Pulse(double timeout) : timeout_(timeout) {
  const bool listens = std::getenv(kOnHostsVariable) != nullptr && find_launcher().rank == 0;
  if (is_watched()) thread_ = std::thread(&Pulse::run, this, listens);
}

Pulse::~Pulse() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_one();
  if (thread_.joinable()) thread_.join();
}

void Pulse::set_timeout(double seconds) {
  const std::lock_guard lock(mutex_);
  timeout_ = seconds;
  changed_.notify_one();
}

// It counts its own pauses, so that the time in which the job was suspended does not count.
void Pulse::run(bool listens) {
  std::unique_lock lock(mutex_);
  for (double absent = 0; !stopping_;) {
    const double timeout = timeout_, pause = std::clamp(timeout / 8, 0.1, 30.0);
    tell_watcher(News::beat, fmt::format("{} {}", timeout, moves_.load()));
    if (changed_.wait_for(lock, std::chrono::duration<double>(pause),
                          [&] { return stopping_ || timeout_ != timeout; })) {
      continue;
    }
    absent = !listens || has_new_input() ? 0 : absent + pause;
    if (absent < std::max(timeout, kShortestAbsence)) continue;
    announce_ending(
        kRetryStatus,
        fmt::format("no word for {:.1f} s from the weft that started this job", absent));
    dismiss_daemon(kRetryStatus);
    std::_Exit(kRetryStatus);
  }
}

void Presence::show() {
  const auto now = std::chrono::steady_clock::now();
  pollfd ready{pipe_.inlet.get(), POLLOUT};
  if (now - shown_ < std::chrono::milliseconds(500) || poll(&ready, 1, 0) <= 0) return;
  if (write(pipe_.inlet.get(), ".", 1) == 1) shown_ = now;
}

}  // namespace weft
