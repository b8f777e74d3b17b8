#include "runtime/report/run_report.h"

#include <cmath>
#include <nlohmann/json.hpp>

#include "layouts/messages.h"
#include "runtime/report/metrics.h"

namespace weft {
namespace {

constexpr int64_t kMaxCurvePoints = 3000;

// A curve whose points are each the mean of several steps.
class Averaged {
 public:
  void add(ChartPoint point, int64_t steps_in_point) {
    if (points_.empty() || count_ == steps_in_point) {
      points_.emplace_back();
      count_ = 0;
    }
    ChartPoint& mean = points_.back();
    const auto count = static_cast<double>(++count_);
    mean = {mean.x + (point.x - mean.x) / count, mean.y + (point.y - mean.y) / count};
  }
  const std::vector<ChartPoint>& points() const { return points_; }

 private:
  std::vector<ChartPoint> points_;
  int64_t count_ = 0;
};

void add_test(Report& report, int64_t step, double seconds, const TestResult& test) {
  report.tests.push_back({step, seconds, test.loss, test.accuracy()});
  for (const auto& [name, value] : test.metrics)
    report.curves[name].test.push_back({static_cast<double>(step), value});
}

// The file also has the steps from before a resume.
void add_curves(const std::filesystem::path& run, Report& report) {
  const int64_t steps_in_point = std::max<int64_t>(ceil_div(report.steps, kMaxCurvePoints), 1);
  std::map<std::string, Averaged> training;
  for_each_line(run / kMetricsName, [&](const std::string& line) {
    const nlohmann::json record = nlohmann::json::parse(line, nullptr, false);
    Metrics numbers;
    for (const auto& item : record.items()) {
      if (item.value().is_number()) numbers[item.key()] = item.value().get<double>();
    }
    const double step = numbers["step"];
    if (step < 1 || step > static_cast<double>(report.steps)) return;
    TestResult test;
    for (const auto& [name, value] : numbers) {
      if (name.starts_with("test_")) {
        (name == "test_loss" ? test.loss : test.metrics[name.substr(5)]) = value;
      } else if (name != "step" && name != "seconds" && name != "step_ms") {
        training[name].add({step, value}, steps_in_point);
      }
    }
    if (numbers.contains("test_loss"))
      add_test(report, static_cast<int64_t>(step), numbers["seconds"], test);
  });
  for (const auto& [name, curve] : training)
    (name == "loss" ? report.train_loss : report.curves[name].train) = curve.points();
}

void add_ranks(const Summary& summary, const Names& devices, Report& report) {
  const Mesh mesh = Mesh::parse(summary.mesh);
  for (const NodeSummary& node : summary.nodes) {
    for (const int rank : node.ranks) {
      const Coordinates place = mesh.coordinates(rank);
      Names coordinates;
      for (int axis = 0; axis < std::ssize(place); ++axis)
        coordinates.push_back(fmt::format("{} {}", mesh.axes()[axis].name, place[axis]));
      const RankTime time = rank < std::ssize(summary.performance.ranks)
                                ? summary.performance.ranks[rank]
                                : RankTime{};
      report.ranks.push_back({node.host, devices[rank], join(coordinates), 1e3 * time.compute,
                              1e3 * time.communication, 1e3 * time.input});
    }
  }
}

std::string title_of(const Job& job) {
  if (job.settings().data.empty()) return job.model().name;
  if (!job.settings().mixture.empty()) return job.model().name + " on a mixture";
  const auto source = std::filesystem::absolute(job.settings().data).lexically_normal();
  return fmt::format("{} on {}", job.model().name,
                     (source.has_filename() ? source : source.parent_path()).filename().string());
}

}  // namespace

Report report_of(const Job& job, const Summary& summary, const Dataset& dataset,
                 const Names& devices) {
  const Settings& settings = job.settings();
  const Options& options = job.options();
  const DataInfo data = dataset.info();
  Report report{.title = title_of(job),
                .notes = data.notes,
                .steps = summary.steps,
                .step_ms = 1e3 * summary.performance.step_seconds_median,
                .target_accuracy = settings.target_accuracy,
                .seconds_to_target = summary.seconds_to_target,
                .mesh = summary.mesh,
                .layout = summary.layout,
                .bottleneck = summary.performance.bottleneck,
                .micro_batches = static_cast<int>(settings.micro_batches),
                .restarts = summary.restarts,
                .useful_share = useful_share(summary.restarts, summary.seconds)};
  report.facts = {
      {"model", fmt::format("{}, {} parameters, {}", summary.model,
                            format_count(summary.parameters), options.get("precision"))},
      {"task", job.task().name},
      {"data", fmt::format("{}{}, {} training and {} test examples",
                           settings.data.empty() ? "" : settings.data + ": ", data.format,
                           format_count(data.train_examples), format_count(data.test_examples))},
      {"training", fmt::format("batch {}, {}, {} schedule from a rate of {:g}, seed {}",
                               settings.batch, options.get("optimizer"), options.get("schedule"),
                               settings.schedule.rate, settings.seed)},
      {"time", fmt::format("{:.1f} s, at {} {} a second", summary.seconds,
                           format_count(std::llround(summary.performance.items_per_second)),
                           summary.items)},
      {"settings",
       fmt::format("{}, beside this page, repeats the run with --config", kSettingsName)}};
  if (summary.skipped.count() > 0)
    report.facts.emplace_back("bad examples skipped", format_count(summary.skipped.count()));
  for (const std::string& reason : summary.skipped.reasons())
    report.notes.push_back("Skipped: " + reason);
  add_curves(settings.out, report);
  add_ranks(summary, devices, report);
  const TestResult& test = summary.test;
  if (test.examples > 0 && (report.tests.empty() || report.tests.back().step != summary.steps)) {
    add_test(report, summary.steps, summary.seconds, test);
  }
  report.test_metrics = test.metrics;
  if (!test.predicted.empty())
    report.confusion.emplace(dataset, test.labels, test.predicted, test.skipped);
  return report;
}

}  // namespace weft
