#include "runtime/report/summary.h"

#include <unistd.h>

#include <ctime>
#include <fstream>
#include <nlohmann/json.hpp>
#include <sstream>

#include "runtime/checkpoint/run_folder.h"
#include "runtime/files/files.h"

namespace weft {

void write_summary(const std::filesystem::path& run, const Summary& summary) {
  using Ordered = nlohmann::ordered_json;
  const Performance& performance = summary.performance;
  const auto if_tested = [&](double value) {
    return summary.test.examples > 0 ? Ordered(value) : Ordered();
  };
  Ordered json = {{"version", 1},
                  {"model", summary.model},
                  {"parameters", summary.parameters},
                  {"steps", summary.steps},
                  {"seconds", summary.seconds},
                  {"test_loss", if_tested(summary.test.loss)},
                  {"test_accuracy", Ordered()},
                  {"test_examples", summary.test.examples},
                  {"device", summary.device},
                  {"mesh", summary.mesh},
                  {"layout", summary.layout},
                  {"step_ms_median", 1e3 * performance.step_seconds_median},
                  {"seconds_to_target",
                   summary.seconds_to_target ? Ordered(*summary.seconds_to_target) : Ordered()},
                  {summary.items + "_per_second", performance.items_per_second},
                  {"flops_per_second", performance.flops_per_second},
                  {"share_of_peak",
                   performance.share_of_peak > 0 ? Ordered(performance.share_of_peak) : Ordered()},
                  {"bottleneck", performance.bottleneck},
                  {"memory_bytes", summary.allocated_bytes + summary.footprint.connections},
                  {"parameter_bytes", summary.footprint.parameters},
                  {"optimizer_bytes", summary.footprint.optimizer},
                  {"peak_rss_bytes", summary.peak_rss_bytes},
                  {"startup_seconds", summary.startup_seconds},
                  {"skipped_examples", summary.skipped.count()},
                  {"skipped", summary.skipped.reasons()},
                  {"steps_repeated", steps_repeated(summary.restarts)},
                  {"useful_share", useful_share(summary.restarts, summary.seconds)},
                  {"restarts", Ordered::array()}};
  for (const Restart& restart : summary.restarts) {
    json["restarts"].push_back({{"cause", restart.cause},
                                {"step", restart.step},
                                {"resumed_step", restart.resumed_step},
                                {"steps_repeated", restart.steps_repeated()},
                                {"seconds_lost", restart.seconds_lost},
                                {"mesh", restart.mesh}});
  }
  for (const auto& [name, value] : summary.test.metrics) json["test_" + name] = if_tested(value);
  for (const NodeSummary& node : summary.nodes) {
    json["nodes"].push_back(
        {{"host", node.host}, {"ranks", node.ranks}, {"examples_loaded", node.examples_loaded}});
  }
  for (const RankTime& time : performance.ranks) {
    json["rank_times"].push_back({{"compute_ms", 1e3 * time.compute},
                                  {"communication_ms", 1e3 * time.communication},
                                  {"input_ms", 1e3 * time.input}});
  }
  write_whole_file(run / kSummaryName,
                   json.dump(2, ' ', false, Ordered::error_handler_t::replace) + "\n");
}

bool has_summary(const std::filesystem::path& run, int64_t steps) {
  const auto json = nlohmann::json::parse(std::ifstream(run / kSummaryName), nullptr, false);
  return json.contains("steps") && json["steps"] == steps;
}

double seconds_since_process_start() {
  std::string stat;
  std::getline(std::ifstream("/proc/self/stat"), stat);
  std::istringstream fields(stat.substr(stat.rfind(')') + 1));
  std::string field;
  for (int number = 3; number < 22; ++number) fields >> field;  // proc(5): 22 is the start time.
  double ticks = 0;
  timespec now{};
  if (!(fields >> ticks) || clock_gettime(CLOCK_BOOTTIME, &now) != 0) return 0;
  return now.tv_sec + 1e-9 * now.tv_nsec - ticks / sysconf(_SC_CLK_TCK);
}

std::vector<int64_t> peak_rss_bytes(Cluster& cluster) {
  // Not getrusage, whose figure a process inherits from the one that started it.
  std::ifstream status("/proc/self/status");
  int64_t kilobytes = 0;
  for (std::string word; status >> word;) {
    if (word == "VmHWM:") status >> kilobytes;
  }
  std::vector<int64_t> all;
  for (const std::string& text : cluster.all_gather(std::to_string(kilobytes)))
    all.push_back(1024 * std::stoll(text));
  return all;
}

}  // namespace weft
