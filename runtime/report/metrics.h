// metrics.jsonl: one line for each step, written as the run goes.
#pragma once

#include <filesystem>
#include <optional>

#include "runtime/checkpoint/run_folder.h"
#include "runtime/files/log_file.h"
#include "runtime/report/test_result.h"

namespace weft {

struct StepRecord {
  int64_t step = 0;
  double loss = 0;
  double lr = 0;
  double step_ms = 0;
  double seconds = 0;  // Of the run so far, over all of its resumes.
  std::optional<double> gradient_norm;
  std::optional<double> test_loss;
  Metrics metrics;  // The task's, and the logged tensors.
  Metrics test_metrics;
};

// The `step` and `seconds` of the last whole line, or zeros.
StepRecord last_step_in(const std::filesystem::path& run);

class MetricsFile {
 public:
  // Keeps the lines of the first `steps` steps, and drops any others.
  MetricsFile(const std::filesystem::path& run, int64_t steps);
  void append(const StepRecord& record);

 private:
  LogFile file_;
};

}  // namespace weft
