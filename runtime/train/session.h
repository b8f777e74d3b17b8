// For a program with its own training loop and its own data. Start it with mpirun, or alone for one
// device. Every rank makes the same calls in the same order.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "runtime/graph/tensor.h"

namespace weft {

// As the options of the same names. An empty layout splits `batch`, if there is one.
struct SessionOptions {
  std::string mesh;
  std::string layout;
  std::string device = "auto";
  int threads = 0;
  std::string precision = "fp32";
  bool recompute = false;
  uint64_t seed = 0;
};

// An input's elements, all of them and row-major. Each rank copies only the part that it needs.
using InputData = std::variant<float, std::span<const float>, std::span<const int32_t>>;
using Inputs = std::map<std::string, InputData>;
using Outputs = std::map<std::string, Tensor>;

struct Routine {
  int number = -1;
};

// Under a launcher, a process has one session in its life.
class Session {
 public:
  explicit Session(const SessionOptions& options = {});
  ~Session();
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;

  int rank() const;
  int ranks() const;

  // Compiles what `build` describes. Routines share stored tensors by name, and must all be defined
  // before anything is run, read or written.
  using Build = std::function<Outputs(const Scope&)>;
  Routine define(const Build& build);
  // The same with Scope::training() true. Each of its runs is a step, with new random numbers.
  Routine define_training(const Build& build);

  // Gives each output whole and row-major, on every rank.
  std::map<std::string, std::vector<float>> run(Routine routine, const Inputs& inputs = {});

  // A stored tensor, such as "fc1.weight": whole, and in the order of its dimensions.
  std::vector<float> read(const std::string& name);
  void write(const std::string& name, std::span<const float> values);

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace weft
