// A time limit for starting and ending MPI, when no watchdog runs and the ranks cannot talk.
#pragma once

#include <cstdint>
#include <string>
#include <thread>

#include "runtime/cluster/wait.h"

namespace weft {

// Ends the process unless it is destroyed in time. Every rank makes one, and one of them prints
// `problem`: the ranks take turns, and the launcher ends the others when the first has left.
class Deadline {
 public:
  Deadline(double seconds, int64_t rank, const std::string& problem);
  ~Deadline();
  Deadline(const Deadline&) = delete;
  Deadline& operator=(const Deadline&) = delete;

 private:
  bool met_within(double seconds);

  SharedCounter met_;
  std::thread thread_;
};

}  // namespace weft
