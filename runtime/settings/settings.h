// The options of a run, checked and typed.
#pragma once

#include <optional>
#include <string>

#include "layouts/mesh.h"
#include "runtime/compile/target.h"
#include "runtime/device/gpu_assignment.h"
#include "runtime/optimizers/optimizer.h"
#include "runtime/optimizers/schedule.h"
#include "runtime/settings/options.h"

namespace weft {

enum class Precision : uint8_t { fp32, tf32, bf16 };

struct Settings {
  std::string data;  // A path. For a mixture, its parts as they are shown to the user.
  std::vector<std::pair<std::string, double>> mixture;  // Paths and weights: none, or several.
  std::map<std::string, std::string> fields;
  bool pack = false;
  bool document_masks = false;
  std::string token_type;
  bool skip_bad_examples = false;
  Names augment;
  std::optional<Mesh> mesh;
  std::string layout;
  std::string cluster;
  DeviceChoice device = DeviceChoice::automatic;
  int threads = 0;
  Precision precision = Precision::fp32;
  int64_t batch = 0;
  int64_t micro_batches = 1;
  int pipeline_chunks = 1;
  bool recompute = false;
  std::optional<int64_t> steps;
  std::optional<int64_t> epochs;
  std::optional<double> target_accuracy;
  int64_t test_every = 0;
  int64_t test_limit = 0;
  Optimizer optimizer;  // Its kind is for the job to fill in.
  Names frozen;
  int64_t lora = 0;  // The adapters' rank, or 0 for none.
  std::optional<double> lora_alpha;
  double label_smoothing = 0;
  Schedule schedule;
  uint64_t seed = 0;
  bool shuffle = true;
  std::string init;
  std::string tokenizer;
  std::string out;
  int64_t checkpoint_every = 0;     // In steps,
  double checkpoint_seconds = 900;  // or in time. With 0 for both, a run saves only at its end.
  bool resume = false;
  double timeout = 0;
  bool profile = false;
  bool check_numerics = false;

  DType compute_type() const { return precision == Precision::bf16 ? DType::bf16 : DType::f32; }
};

// Adds weft's own defaults.
Options with_defaults(Options options);
Settings make_settings(const Options& given);

// Refuses a mesh that does not have `ranks` ranks. The layout "auto" counts as the default, and so
// does the name of a strategy.
Target target_of(const Settings& settings, int ranks, int rank, kernels::Backend backend);

}  // namespace weft
