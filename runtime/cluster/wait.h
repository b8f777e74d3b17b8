// Waiting for another process or thread. A wait spins for microseconds, then yields, then sleeps,
// so it is quick on an idle core and harmless with more ranks than cores.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>

namespace weft {

// The pauses between the polls of one wait.
class Backoff {
 public:
  void pause();
  // Whether pauses have become sleeps.
  bool sleepy() const;

 private:
  using Clock = std::chrono::steady_clock;
  int pauses_ = 0;
  Clock::time_point start_;
  Clock::duration waited_{};
};

// Polls `done`. Prefer SharedCounter where there is a choice: it wakes the waiter at once.
template <class Predicate>
void wait_until(Predicate&& done) {
  for (Backoff backoff; !done();) backoff.pause();
}

// A count that only grows. Zeroed shared memory is a counter at 0. What was written before set()
// or add() is visible after the wait_for() that they end.
class alignas(64) SharedCounter {
 public:
  int64_t value() const { return value_.load(); }
  void set(int64_t value);
  // Returns the new value.
  int64_t add(int64_t amount = 1);
  // Returns once value() >= target.
  void wait_for(int64_t target);
  // The same, but gives up and returns false after `seconds`.
  bool wait_for(int64_t target, double seconds);

 private:
  void wake();

  std::atomic<int64_t> value_{0};
  std::atomic<uint32_t> sleepers_{0};
  std::atomic<uint32_t> wakeups_{0};  // The futex word.
};

}  // namespace weft
