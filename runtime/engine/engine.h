// Programs on a device: feeds them, runs them, and reads their results.
#pragma once

#include <functional>
#include <memory>
#include <span>

#include "runtime/cluster/cluster.h"
#include "runtime/device/device.h"
#include "runtime/engine/boxes.h"
#include "runtime/engine/programs.h"

namespace weft {

// Writes the feed's box of its input, densely.
using Feeder = std::function<void(const Feed& feed, std::byte* out)>;

struct Results : RunResult {
  const std::vector<Fetch>* fetches = nullptr;

  // Empty if the program has no such output. Valid until its next launch.
  std::span<const float> operator[](const std::string& name) const;
};

class Engine {
 public:
  // Allocates, and gives the variables their first values. Collective.
  Engine(Cluster& cluster, Device& device, Programs programs, bool profile = false);

  const Programs& programs() const { return programs_; }
  Device& device() const { return device_; }

  // Whether the input depends on the step alone, so that no feeder is asked for it.
  static bool provides(const Feed& feed);
  // `step` keys the random numbers and the optimizer; `feeder` is asked for all other inputs.
  void launch(int program, int64_t step, const Feeder& feeder);
  Results finish(int program);
  Results run(int program, int64_t step, const Feeder& feeder);

 private:
  Device& device_;
  Programs programs_;
  std::vector<std::unique_ptr<Executable>> executables_;
};

}  // namespace weft
