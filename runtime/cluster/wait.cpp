#include "runtime/cluster/wait.h"

#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <thread>

namespace weft {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// Tens of microseconds, like one round of a collective. A yield may cost a whole time slice where
// another program wants the core.
constexpr int kSpins = 1000;
constexpr auto kYieldFor = 500us;
constexpr auto kLongestSleep = 2ms;

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");
#endif
}

}  // namespace

void Backoff::pause() {
  if (pauses_ < kSpins) {
    if (++pauses_ == kSpins) start_ = Clock::now();
    relax();
    return;
  }
  if (sleepy()) {
    // A sleep in proportion to the wait so far makes any wait only a little longer.
    std::this_thread::sleep_for(std::min<Clock::duration>(waited_ / 64, kLongestSleep));
  } else {
    sched_yield();
  }
  waited_ = Clock::now() - start_;
}

bool Backoff::sleepy() const { return waited_ > kYieldFor; }

void SharedCounter::set(int64_t value) {
  value_.store(value);
  wake();
}

int64_t SharedCounter::add(int64_t amount) {
  const int64_t value = value_.fetch_add(amount) + amount;
  wake();
  return value;
}

void SharedCounter::wake() {
  if (sleepers_.load() == 0) return;
  wakeups_.fetch_add(1);
  syscall(SYS_futex, &wakeups_, FUTEX_WAKE, INT_MAX, nullptr, nullptr, 0);
}

void SharedCounter::wait_for(int64_t target) {
  while (!wait_for(target, 3600)) {
  }
}

bool SharedCounter::wait_for(int64_t target, double seconds) {
  for (Backoff backoff; !backoff.sleepy(); backoff.pause()) {
    if (value() >= target) return true;
  }
  const auto deadline = Clock::now() + std::chrono::duration<double>(seconds);
  sleepers_.fetch_add(1);
  for (;;) {
    // Read before the value: a change after this point makes the futex return at once.
    const uint32_t seen = wakeups_.load();
    const auto left = std::chrono::duration_cast<std::chrono::nanoseconds>(deadline - Clock::now());
    if (value() >= target || left <= 0ns) break;
    const timespec limit{left / 1s, (left % 1s).count()};
    syscall(SYS_futex, &wakeups_, FUTEX_WAIT, seen, &limit, nullptr, 0);
  }
  sleepers_.fetch_sub(1);
  return value() >= target;
}

}  // namespace weft
