// Programs on a device: feeds them, runs them, and reads their results.
#pragma once

#include <functional>
#include <memory>
#include <optional>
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
  std::span<const float> of(const Fetch& fetch) const;
  // The scalar outputs whose names start with `prefix`, by the rest of their names.
  std::vector<std::pair<std::string, double>> scalars(std::string_view prefix) const;
  // A sentence on what the probes of --check-numerics found, if they found anything.
  std::optional<std::string> first_not_finite() const;
};

// Whether it is an i32 scalar called "step". Where nobody gives that, it is the step's number.
inline bool asks_for_step(const Feed& feed) {
  return feed.name == "step" && feed.shape.rank() == 0 && feed.type == DType::i32;
}

class Engine {
 public:
  // Allocates, and gives the variables their first values. Collective.
  Engine(Cluster& cluster, Device& device, Programs programs, bool profile = false);

  const Programs& programs() const { return programs_; }
  Device& device() const { return device_; }

  // `step` keys the random numbers; `feeder` is asked for all other inputs.
  void launch(int program, int64_t step, const Feeder& feeder);
  Results finish(int program);
  Results run(int program, int64_t step, const Feeder& feeder);

 private:
  Device& device_;
  Programs programs_;
  std::vector<std::unique_ptr<Executable>> executables_;
};

}  // namespace weft
