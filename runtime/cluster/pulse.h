// How ranks and the weft that watches them each know that the other is still there.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "runtime/cluster/pipe.h"

namespace weft {

// In a rank: sends beats for as long as it lives, if the rank is watched. With --hosts, rank 0 also
// ends the job when the watcher has been silent for the timeout. Ranks that are all cut off
// together miss nobody among themselves, and would keep the run's folder from those that take over.
class Pulse {
 public:
  explicit Pulse(double timeout);
  ~Pulse();
  Pulse(const Pulse&) = delete;
  Pulse& operator=(const Pulse&) = delete;

  void set_timeout(double seconds);
  // The rank has come to another batch.
  void move() { ++moves_; }

 private:
  void run(bool listens);

  std::mutex mutex_;
  std::condition_variable changed_;
  double timeout_;
  std::atomic<int64_t> moves_ = 0;
  bool stopping_ = false;
  std::thread thread_;
};

// In the watcher: bytes for mpirun's standard input, which every mpirun hands on to rank 0.
class Presence {
 public:
  int outlet() const { return pipe_.outlet.get(); }
  // Call it often.
  void show();

 private:
  Pipe pipe_;
  std::chrono::steady_clock::time_point shown_;
};

}  // namespace weft
