// report.html: one page about a run, which needs no other file and no script.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "runtime/compile/pipeline.h"
#include "runtime/report/chart.h"
#include "runtime/report/confusion.h"
#include "runtime/report/restarts.h"
#include "runtime/report/test_result.h"

namespace weft {

struct TestPoint {
  int64_t step = 0;
  double seconds = 0;
  double loss = 0;
  std::optional<double> accuracy;
};

// By step.
struct Curves {
  std::vector<ChartPoint> train, test;
};

struct RankReport {
  std::string host;
  std::string device;
  std::string coordinates;  // "data 1, model 3"
  // Milliseconds of a mean step.
  double compute = 0;
  double communication = 0;
  double input = 0;
};

// All of it is plain text, and is escaped on the page.
struct Report {
  std::string title;
  std::vector<std::pair<std::string, std::string>> facts;
  std::vector<std::string> notes;
  int64_t steps = 0;
  double step_ms = 0;
  std::vector<ChartPoint> train_loss;  // By step.
  std::vector<TestPoint> tests;
  std::optional<double> target_accuracy;
  std::optional<double> seconds_to_target;
  std::string mesh;
  std::string layout;
  std::vector<RankReport> ranks;  // Host by host.
  std::string bottleneck;
  std::optional<Confusion> confusion;
  Metrics test_metrics;  // Those of the last test.
  // Every other curve by its name, such as "lr" or a metric's.
  std::map<std::string, Curves> curves;
  Pipeline pipeline;
  int micro_batches = 1;
  std::vector<Restart> restarts;
  double useful_share = 1;
};

void write_report(const Report& report, const std::filesystem::path& path);

}  // namespace weft
