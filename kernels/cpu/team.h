// The threads of one rank, which run tasks together.
#pragma once

#include <atomic>
#include <thread>
#include <vector>

#include "kernels/cpu/task.h"

namespace weft::kernels::cpu {

// While one lives, its thread takes denormal numbers for zero. They are a hundred times slower.
class FlushDenormals {
 public:
  FlushDenormals();
  ~FlushDenormals();
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;

 private:
  uint64_t saved_;
};

// The calling thread is worker 0. The others spin between tasks, and sleep after a longer pause.
// The caller also does the share of any thread that has not begun it, as on a busy machine.
class Team {
 public:
  explicit Team(int threads);
  ~Team();
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;

  int size() const { return static_cast<int>(seats_.size()); }
  // Worker i's space starts at spaces + i * stride. Returns when all have ended.
  void run(const Task& task, float* spaces, int64_t stride);

 private:
  // A count that one thread raises and another waits for, on a cache line of its own.
  struct alignas(64) Signal {
    std::atomic<uint32_t> count{0};
    void raise();
    uint32_t await_change(uint32_t seen) const;
  };
  struct Seat {
    Signal started, ended;
    std::atomic<bool> unclaimed{false};  // Whoever clears it does this worker's share.
    uint32_t endings = 0;                // That the caller has seen.
    std::thread thread;
  };

  void serve(int index);
  void work(int index) const;
  void dismiss();

  std::vector<Seat> seats_;
  std::atomic<bool> dismissed_{false};
  const Task* task_ = nullptr;
  float* spaces_ = nullptr;
  int64_t stride_ = 0;
};

}  // namespace weft::kernels::cpu
