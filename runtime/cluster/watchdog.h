// Ends the job, with one message, when a rank fails, dies, freezes or is cut off.
//
// A thread on every rank sends heartbeats to rank 0, which answers them. The thread beats however
// long the rank computes, so a slow rank is not a silent one. Rank 0 speaks for the job. If rank 0
// is the silent one, the others speak in turn, and the first to do so ends the rest.
#pragma once

#include <pthread.h>

#include <condition_variable>
#include <mutex>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "runtime/cluster/liveness.h"
#include "runtime/cluster/shared_memory.h"

namespace weft {

class Cluster;
class Network;

// Ends the job with `status`, after this rank's output and notes have had time to travel.
[[noreturn]] void exit_quietly(int status, Network& network);

class Watchdog {
 public:
  // Collective.
  explicit Watchdog(Cluster& cluster);
  ~Watchdog();
  Watchdog(const Watchdog&) = delete;
  Watchdog& operator=(const Watchdog&) = delete;

  void set_timeout(double seconds);
  void set_step(int64_t step);
  void waiting_for(std::string_view what);
  // Hands this rank's error to the job, and waits for the end.
  [[noreturn]] void fail(int status, std::string_view message);

 private:
  void run();
  void listen(double elapsed);
  void beat();
  void check_neighbour();
  void name_before_kill(const std::vector<int>& silent);
  void judge_as_first(double timeout);
  void judge_as_other(double timeout);
  std::vector<int> silent_ranks(double seconds) const;
  std::string describe_death(int rank) const;
  [[noreturn]] void end_job(int status, std::string_view message);
  // Held by a rank's thread for life, so that the kernel marks it when the process dies.
  pthread_mutex_t* lifeline(int local_rank) const;

  Cluster& cluster_;
  SharedMemory lifelines_;

  std::mutex mutex_;
  std::condition_variable changed_;
  Heartbeat mine_;
  double timeout_;
  bool stopping_ = false;

  // Only the thread touches these.
  // Open MPI 5 aborts a rank whose socket to another host closes, so rank 0 may be unable to speak.
  bool names_neighbour_;
  std::vector<Record> records_;
  double failure_seconds_ = 0;  // Since the first news of a failure or a death.
  bool named_silent_ = false;
  std::thread thread_;
};

}  // namespace weft
