// Shows a run's progress: one line that is redrawn on a terminal, and plain lines in a log.
#pragma once

#include <cstdint>
#include <string>

#include "runtime/report/timing.h"

namespace weft {

class Progress {
 public:
  Progress(int64_t first_step, int64_t last_step, bool terminal)
      : first_(first_step), last_(last_step), terminal_(terminal) {}
  ~Progress() { clear(); }
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;

  void show(int64_t step, double loss);
  // A line that stays.
  void say(const std::string& line);

 private:
  void clear();

  int64_t first_;
  int64_t last_;
  bool terminal_;
  bool drawn_ = false;
  Stopwatch since_start_;
  Stopwatch since_shown_;
};

}  // namespace weft
