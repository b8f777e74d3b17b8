#include "kernels/cpu/team.h"

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

#include <chrono>
#include <system_error>

#include "layouts/messages.h"

namespace weft::kernels::cpu {
namespace {

// The thread's floating-point mode, and the bits in it that flush denormal results and operands.
#if defined(__x86_64__)
constexpr uint64_t kFlushBits = 0x8040;
uint64_t float_mode() { return _mm_getcsr(); }
void set_float_mode(uint64_t mode) { _mm_setcsr(mode); }
void spin_once() { _mm_pause(); }
#elif defined(__aarch64__)
constexpr uint64_t kFlushBits = 1 << 24;
uint64_t float_mode() {
  uint64_t mode = 0;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
void set_float_mode(uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
void spin_once() { asm volatile("isb"); }  // Arm's `yield` takes no time on a core without SMT.
#else
#error "weft runs on x86-64 and on 64-bit Arm"
#endif

}  // namespace

FlushDenormals::FlushDenormals() : saved_(float_mode()) { set_float_mode(saved_ | kFlushBits); }

FlushDenormals::~FlushDenormals() { set_float_mode(saved_); }

void Team::Signal::raise() {
  count.fetch_add(1);
  count.notify_one();
}

uint32_t Team::Signal::await_change(uint32_t seen) const {
  constexpr int kSpinsPerYield = 64;
  constexpr std::chrono::milliseconds kPatience(3);
  const auto start = std::chrono::steady_clock::now();
  do {
    for (int spin = 0; spin < kSpinsPerYield; ++spin) {
      if (const uint32_t now = count.load(std::memory_order_acquire); now != seen) return now;
      spin_once();
    }
    // With more threads than cores, the one that is waited for may need this core.
    std::this_thread::yield();
  } while (std::chrono::steady_clock::now() - start < kPatience);
  count.wait(seen);
  return count;
}

Team::Team(int threads) : seats_(threads) {
  try {
    for (int i = 1; i < threads; ++i) seats_[i].thread = std::thread(&Team::serve, this, i);
  } catch (const std::system_error& error) {
    dismiss();
    fail("Cannot start {} threads: {}. Try a smaller --threads.", threads, error.what());
  }
}

Team::~Team() { dismiss(); }

void Team::dismiss() {
  dismissed_ = true;
  for (Seat& seat : seats_) {
    if (!seat.thread.joinable()) continue;
    seat.started.raise();
    seat.thread.join();
  }
}

void Team::run(const Task& task, float* spaces, int64_t stride) {
  task_ = &task;
  spaces_ = spaces;
  stride_ = stride;
  for (int i = 1; i < task.workers; ++i) {
    seats_[i].unclaimed = true;
    seats_[i].started.raise();
  }
  work(0);
  for (int i = 1; i < task.workers; ++i) {
    Seat& seat = seats_[i];
    if (seat.unclaimed.exchange(false)) {
      work(i);
    } else {
      seat.endings = seat.ended.await_change(seat.endings);
    }
  }
}

void Team::serve(int index) {
  const FlushDenormals flush;
  Seat& seat = seats_[index];
  for (uint32_t seen = 0;;) {
    seen = seat.started.await_change(seen);
    if (dismissed_) return;
    if (!seat.unclaimed.exchange(false)) continue;
    work(index);
    seat.ended.raise();
  }
}

void Team::work(int index) const {
  task_->run({index, task_->workers, spaces_ + index * stride_, stride_});
}

}  // namespace weft::kernels::cpu
