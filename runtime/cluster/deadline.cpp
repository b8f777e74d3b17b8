#include "runtime/cluster/deadline.h"

#include <bit>
#include <cstdlib>

#include "layouts/messages.h"
#include "layouts/status.h"
#include "runtime/cluster/last_words.h"

namespace weft {
namespace {

// Open MPI 4 ends the other ranks a second after one has failed.
constexpr double kTurnSeconds = 2;
// Rank 0 may be the frozen one, or its whole host, so ranks 1, 2, 4 and so on follow it.
constexpr int kTurns = 6;

}  // namespace

Deadline::Deadline(double seconds, int64_t rank, const std::string& problem)
    : thread_([this, seconds, rank = static_cast<uint64_t>(rank), problem] {
        const int width = static_cast<int>(std::bit_width(rank));
        const int turn = std::popcount(rank) <= 1 && width < kTurns ? width : kTurns;
        if (met_within(seconds + turn * kTurnSeconds)) return;
        if (turn < kTurns)
          announce_ending(lost_status(), fmt::format("{} within {:g} s", problem, seconds));
        dismiss_daemon(lost_status());
        std::_Exit(lost_status());
      }) {}

Deadline::~Deadline() {
  met_.set(1);
  thread_.join();
}

// Counts short waits, so that the time in which this process was stopped does not count. A launcher
// wakes a stopped rank before it kills it, and that rank must not repeat the message.
bool Deadline::met_within(double seconds) {
  constexpr double kTick = 0.1;
  for (int64_t tick = 0; static_cast<double>(tick) * kTick < seconds; ++tick) {
    if (met_.wait_for(1, kTick)) return true;
  }
  return false;
}

}  // namespace weft
