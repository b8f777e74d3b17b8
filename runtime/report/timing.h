// Where each rank's time goes, and the one sentence that says what to do about it.
#pragma once

#include <chrono>
#include <string>
#include <utility>
#include <vector>

#include "runtime/cluster/cluster.h"
#include "runtime/cluster/resources.h"
#include "runtime/device/device.h"

namespace weft {

class Stopwatch {
 public:
  double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }
  // Also starts again.
  double lap() {
    const Clock::time_point before = std::exchange(start_, Clock::now());
    return std::chrono::duration<double>(start_ - before).count();
  }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

// One rank's seconds in a step, on average.
struct RankTime {
  double compute = 0;
  double communication = 0;
  double input = 0;
  double flops = 0;  // In a step.
  double peak_flops = 0;
  double queued = 0;  // The share of its time for which a CPU rank was kept off the CPUs.

  double total() const { return compute + communication + input; }
};

struct Performance {
  double step_seconds_median = 0;
  double step_seconds_min = 0;
  double items_per_second = 0;  // Examples, or tokens.
  double flops_per_second = 0;
  double share_of_peak = 0;  // Zero where the peak is not known.
  std::vector<RankTime> ranks;
  std::string bottleneck;  // A sentence.
};

// Keeps a bounded, evenly spaced sample of the steps.
class StepTimes {
 public:
  // `step` is the wall time since the step before, of which the host waited `input` for the loader
  // and `control` for other ranks.
  void add(double step, double input, double control, const RunResult& run);
  // The same on all ranks. Collective.
  Performance summarize(Cluster& cluster, const Device& device, const Program& program, DType type,
                        int64_t items_per_step) const;

 private:
  int64_t steps_ = 0;
  int64_t spacing_ = 1;
  std::vector<double> sample_;
  RankTime sum_;
  Stopwatch age_;
  double queued_before_ = seconds_queued();
};

std::string name_bottleneck(const std::vector<RankTime>& ranks, const std::vector<Node>& nodes);

// Several lines, for the end of a run. `items` is "examples" or "tokens".
std::string describe(const Performance& performance, const std::string& items,
                     const Cluster& cluster);

}  // namespace weft
