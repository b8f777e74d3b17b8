#include "runtime/report/run_report.h"

#include <cmath>
#include <fstream>
#include <nlohmann/json.hpp>

#include "layouts/messages.h"
#include "runtime/report/metrics.h"

namespace weft {
namespace {

constexpr int64_t kMaxLossPoints = 3000;

// The file also has the steps from before a resume.
void add_curves(const std::filesystem::path& run, Report& report) {
  const int64_t stretch = std::max<int64_t>(ceil_div(report.steps, kMaxLossPoints), 1);
  std::ifstream file(run / kMetricsName);
  ChartPoint sum;
  int64_t count = 0;
  for (std::string line; std::getline(file, line);) {
    const nlohmann::json record = nlohmann::json::parse(line, nullptr, false);
    const auto number = [&](const char* key) {
      const auto found = record.find(key);
      return found != record.end() && found->is_number() ? found->get<double>() : -1;
    };
    if (number("step") < 1 || number("step") > static_cast<double>(report.steps)) continue;
    const auto step = static_cast<int64_t>(number("step"));
    sum = {sum.x + number("step"), sum.y + number("loss")};
    if (const auto steps = static_cast<double>(++count); count == stretch || step == report.steps) {
      report.train_loss.push_back({sum.x / steps, sum.y / steps});
      sum = {};
      count = 0;
    }
    if (number("test_accuracy") >= 0)
      report.tests.push_back(
          {step, number("seconds"), number("test_loss"), number("test_accuracy")});
  }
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

}  // namespace

Report report_of(const Job& job, const Summary& summary, const Dataset& dataset,
                 const Names& devices) {
  const Settings& settings = job.settings();
  const Options& options = job.options();
  const DataInfo& data = dataset.info();
  const std::filesystem::path source = std::filesystem::absolute(settings.data).lexically_normal();
  Report report{.title = fmt::format(
                    "{} on {}", summary.model,
                    (source.has_filename() ? source : source.parent_path()).filename().string()),
                .notes = data.notes,
                .steps = summary.steps,
                .step_ms = 1e3 * summary.performance.step_seconds_median,
                .target_accuracy = settings.target_accuracy,
                .seconds_to_target = summary.seconds_to_target,
                .mesh = summary.mesh,
                .layout = summary.layout,
                .bottleneck = summary.performance.bottleneck};
  report.facts = {
      {"model", fmt::format("{}, {} parameters, {}", summary.model,
                            format_count(summary.parameters), options.get("precision"))},
      {"data", fmt::format("{}: {}, {} training and {} test examples", settings.data, data.format,
                           format_count(data.train_examples), format_count(data.test_examples))},
      {"training", fmt::format("batch {}, {}, {} schedule from a rate of {:g}, seed {}",
                               settings.batch, options.get("optimizer"), options.get("schedule"),
                               settings.schedule.rate, settings.seed)},
      {"time", fmt::format("{:.1f} s, at {} {} a second", summary.seconds,
                           format_count(std::llround(summary.performance.items_per_second)),
                           summary.items)},
      {"settings",
       fmt::format("{}, beside this page, repeats the run with --config", kSettingsName)}};
  add_curves(settings.out, report);
  add_ranks(summary, devices, report);
  const TestResult& test = summary.test;
  if (test.examples > 0 && (report.tests.empty() || report.tests.back().step != summary.steps)) {
    report.tests.push_back({summary.steps, summary.seconds, test.loss, test.accuracy});
  }
  if (!test.predicted.empty()) report.confusion.emplace(dataset, test.labels, test.predicted);
  return report;
}

}  // namespace weft
