// What the watching weft makes of one attempt's news. No clocks, no processes.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "runtime/cluster/news.h"

namespace weft {

// How one attempt ended, and how far it came.
struct Ending {
  int status = 0;
  std::string cause;
  std::string id;
  std::string folder;  // The run's, once the job has held it.
  std::optional<int64_t> saved_step;
};

class Hearing {
 public:
  Hearing(int ranks, double timeout) : ranks_(ranks), timeout_(timeout) {}

  void hear(const News& news);
  void pass(double seconds);

  bool heard_any() const { return !heard_.empty(); }
  // Whether a rank has said how the job ends.
  bool has_verdict() const { return has_verdict_; }
  // Whether what is left of the attempt should be killed now.
  bool is_over() const;
  // A message if ranks have been silent for longer than the others would have let them. A lone
  // rank has no others to wait for it, so it is also lost if it answers but does not move.
  std::optional<std::string> find_silence() const;
  const Ending& ending() const { return ending_; }

 private:
  struct Heard {
    std::string host;
    double at = 0;
  };

  int ranks_;
  double timeout_;
  double now_ = 0;
  std::map<int64_t, Heard> heard_;
  int64_t moves_ = 0;  // Of rank 0.
  double moved_at_ = 0;
  bool has_verdict_ = false;
  double verdict_at_ = 0;
  Ending ending_;
};

}  // namespace weft
