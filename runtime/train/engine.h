// Programs on a device: feeds them, runs them, and reads their results.
#pragma once

#include <functional>
#include <memory>
#include <span>

#include "runtime/cluster/cluster.h"
#include "runtime/device/device.h"
#include "runtime/train/programs.h"

namespace weft {

// Writes the feed's box of its input, densely.
using Feeder = std::function<void(const Feed& feed, std::byte* out)>;

// Calls visit(offset, count) for each stretch of neighbouring elements, in row-major order.
void for_each_run(kernels::View view, const std::function<void(int64_t, int64_t)>& visit);
// Copies `box` of a dense tensor of four-byte elements that holds the box `held`.
void copy_box(const void* tensor, const Box& held, const Box& box, std::byte* out);

template <class T>
void write_scalar(T value, std::byte* out) {
  copy_box(&value, {}, {}, out);
}

struct Results : RunResult {
  const std::vector<Fetch>* fetches = nullptr;

  // Empty if the program has no such output. Valid until its next launch.
  std::span<const float> operator[](const std::string& name) const;
};

// Says why `programs` do not fit, if on some rank they do not. Ranks that compute on the CPU count
// together with the others on their host. Collective.
std::optional<std::string> find_shortage(Cluster& cluster, const Device& device,
                                         const Programs& programs);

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
