#include "runtime/cluster/stop_requests.h"

#include <atomic>
#include <cstdlib>
#include <ctime>

#include "layouts/messages.h"
#include "runtime/cluster/descriptor.h"

namespace weft {
namespace {

// A signal handler can reach nothing but a global.
std::atomic<int> last_signal{0};
std::atomic<int64_t> first_interrupt_ms{0};

void remember(int signal) {
  last_signal.store(signal);
  if (signal != SIGINT) return;
  // One Ctrl-C can arrive twice: from the terminal, and from a program that hands it on.
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  const int64_t now_ms = now.tv_sec * 1000 + now.tv_nsec / 1'000'000;
  int64_t first = 0;
  if (!first_interrupt_ms.compare_exchange_strong(first, now_ms) && now_ms - first > 1000) {
    std::_Exit(128 + SIGINT);
  }
}

}  // namespace

std::vector<int> stop_signals() {
  struct sigaction hang_up {};
  sigaction(SIGHUP, nullptr, &hang_up);
  // UCX, which some MPIs load, takes SIGHUP before main() and lets the process live. Whether nohup
  // had it ignored can then no longer be told, which matters to all but a launcher's ranks.
  const bool is_taken = hang_up.sa_handler != SIG_DFL && hang_up.sa_handler != remember;
  if (hang_up.sa_handler == SIG_IGN || (is_taken && !Cluster::launched()))
    return {SIGTERM, SIGUSR1, SIGINT};
  return {SIGTERM, SIGUSR1, SIGINT, SIGHUP};
}

StopRequests::StopRequests(Cluster& cluster) : cluster_(cluster) {
  last_signal.store(0);
  first_interrupt_ms.store(0);
  for (const int signal : stop_signals()) {
    struct sigaction action {};
    action.sa_handler = remember;
    action.sa_flags = SA_RESTART;
    if (sigaction(signal, &action, &previous_[signal]) != 0) {
      fail("cannot catch signal {}: {}", signal, describe_errno());
    }
  }
}

StopRequests::~StopRequests() {
  // A launcher repeats its signal, which must not kill a rank that has saved and is leaving.
  if (caught() != 0) return;
  for (const auto& [signal, action] : previous_) sigaction(signal, &action, nullptr);
}

bool StopRequests::agreed() { return cluster_.any(caught() != 0); }

int StopRequests::caught() { return last_signal.load(); }

}  // namespace weft
