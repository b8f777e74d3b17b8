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
  bool check_numerics = false;
};

// An input's elements, all of them and row-major. Each rank copies only the part that it needs.
using InputData = std::variant<float, std::span<const float>, std::span<const int32_t>>;
using Inputs = std::map<std::string, InputData>;
using Outputs = std::map<std::string, Tensor>;

struct Routine {
  int number = -1;
};

// A block of an input: where it begins along each of the input's dimensions, and its sizes.
struct InputPart {
  std::vector<int64_t> begin;
  std::vector<int64_t> sizes;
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
  // What this rank computes on, and if that is a CPU, why it is no GPU.
  std::string device() const;

  // Compiles what `build` describes. Routines share stored tensors by name, and must all be defined
  // before anything is run, read or written.
  using Build = std::function<Outputs(const Scope&)>;
  Routine define(const Build& build);
  // The same with Scope::training() true. Each of its runs is a step, with new random numbers.
  Routine define_training(const Build& build);

  // Gives each output whole and row-major, on every rank.
  std::map<std::string, std::vector<float>> run(Routine routine, const Inputs& inputs = {});
  // The same, with just this rank's part of each input, row-major. So no rank needs all the data.
  std::map<std::string, std::vector<float>> run_parts(Routine routine, const Inputs& parts);
  // What the layout gives this rank of an input. Ranks with the same part must give the same
  // values.
  InputPart part_of(Routine routine, const std::string& input);
  // How often training routines have run.
  int64_t steps() const;

  // A stored tensor, such as "fc1.weight": whole, and in the order of its dimensions.
  std::vector<float> read(const std::string& name);
  void write(const std::string& name, std::span<const float> values);
  // All their names. With the optimizers' state and "weft.steps", they are all that a session has.
  std::vector<std::string> stored();

  // Adds a checkpoint of all of them to a folder that every host sees. The last three are kept.
  void save(const std::string& folder);
  // Continues from the newest whole checkpoint there, on any mesh. False if there is none.
  [[nodiscard]] bool restore(const std::string& folder);

  // The model's tensors as one safetensors file, with PyTorch's shapes. Rank 0 writes it.
  void save_weights(const std::string& file);
  // From safetensors or a folder of checkpoints. Each scope among `heads` that is missing there, or
  // has another shape, stays as it is; the result has a sentence for each.
  std::vector<std::string> load_weights(const std::string& path, const Names& heads = {});

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace weft
