#include "runtime/cluster/stop_requests.h"

#include <atomic>

#include "layouts/text.h"
#include "runtime/cluster/descriptor.h"

namespace weft {
namespace {

constexpr std::array<int, 3> kSignals = {SIGTERM, SIGUSR1, SIGINT};

// A signal handler can reach nothing but a global.
std::atomic<int> last_signal{0};

void remember(int signal) { last_signal.store(signal); }

}  // namespace

StopRequests::StopRequests(Cluster& cluster) : cluster_(cluster) {
  last_signal.store(0);
  for (size_t i = 0; i < kSignals.size(); ++i) {
    struct sigaction action {};
    action.sa_handler = remember;
    action.sa_flags = SA_RESTART | (kSignals[i] == SIGINT ? SA_RESETHAND : 0);
    if (sigaction(kSignals[i], &action, &previous_[i]) != 0) {
      fail("cannot catch signal {}: {}", kSignals[i], describe_errno());
    }
  }
}

StopRequests::~StopRequests() {
  // A launcher repeats its signal, which must not kill a rank that has saved and is leaving.
  if (caught() != 0) return;
  for (size_t i = 0; i < kSignals.size(); ++i) sigaction(kSignals[i], &previous_[i], nullptr);
}

bool StopRequests::agreed() { return cluster_.any(caught() != 0); }

int StopRequests::caught() { return last_signal.load(); }

}  // namespace weft
