// Runs training steps and times them. On a GPU the next step is queued while the last one runs.
#pragma once

#include <deque>
#include <optional>

#include "runtime/engine/engine.h"
#include "runtime/job/graphs.h"
#include "runtime/report/metrics.h"
#include "runtime/report/profile.h"

namespace weft {

class Stepper {
 public:
  Stepper(Cluster& cluster, Engine& engine, const Job& job);

  // The host's waits since the last step, in seconds.
  struct Waits {
    double input = 0;
    double control = 0;
  };
  // `feeder` gives all inputs but the learning rate.
  void launch(int64_t step, double rate, Waits waits, const Feeder& feeder);
  // The oldest step that is under way, if another cannot be launched before it ends, or if `drain`.
  // Fails if --check-numerics has found a value that is not finite.
  std::optional<StepRecord> finish(bool drain);
  // Leaves the time since the last step out of the next one's.
  void skip_time() { clock_.lap(); }

  // Collective.
  Performance performance() const;
  const std::optional<Profile>& profile() const { return profile_; }
  double startup_seconds() const { return startup_seconds_; }

 private:
  struct Launched {
    int64_t step;
    double rate;
    Waits waits;
  };

  Cluster& cluster_;
  Engine& engine_;
  const Job& job_;
  std::optional<Profile> profile_;
  size_t depth_;
  std::deque<Launched> launched_;
  Stopwatch clock_;
  StepTimes times_;
  double startup_seconds_ = 0;
};

}  // namespace weft
