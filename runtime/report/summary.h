// What a run came to, and summary.json.
#pragma once

#include <filesystem>
#include <optional>

#include "runtime/data/skipped_examples.h"
#include "runtime/engine/programs.h"
#include "runtime/report/restarts.h"
#include "runtime/report/test_result.h"
#include "runtime/report/timing.h"

namespace weft {

struct NodeSummary {
  std::string host;
  std::vector<int> ranks;
  int64_t examples_loaded = 0;
};

struct Summary {
  std::string model;
  int64_t parameters = 0;
  int64_t steps = 0;
  double seconds = 0;
  TestResult test;
  std::string device;  // "cpu" or "cuda"
  std::string mesh;
  std::string layout;
  std::optional<double> seconds_to_target;
  std::vector<NodeSummary> nodes;
  std::string items;  // "examples" or "tokens"
  Performance performance;
  Footprint footprint;          // Of rank 0, as planned,
  int64_t allocated_bytes = 0;  // and as its device counts it.
  double startup_seconds = 0;   // From the start of the process to the end of the first step.
  int64_t peak_rss_bytes = 0;   // Of the largest rank.
  std::vector<Restart> restarts;
  SkippedExamples skipped;
};

void write_summary(const std::filesystem::path& run, const Summary& summary);
// Whether the run has a summary of just that many steps.
bool has_summary(const std::filesystem::path& run, int64_t steps);

double seconds_since_process_start();
// For each rank. Collective.
std::vector<int64_t> peak_rss_bytes(Cluster& cluster);

}  // namespace weft
