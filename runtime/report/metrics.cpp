#include "runtime/report/metrics.h"

#include <cmath>
#include <nlohmann/json.hpp>

#include "layouts/messages.h"

namespace weft {
namespace {

int64_t bytes_of_steps(const std::filesystem::path& path, int64_t steps) {
  constexpr std::string_view kStart = "{\"step\": ";
  int64_t bytes = 0;
  bool keeps = true;
  for_each_line(path, [&](const std::string& line) {
    keeps = keeps && line.starts_with(kStart) &&
            std::strtoll(&line[kStart.size()], nullptr, 10) <= steps;
    if (keeps) bytes += std::ssize(line) + 1;
  });
  return bytes;
}

}  // namespace

StepRecord last_step_in(const std::filesystem::path& run) {
  std::string last;
  for_each_line(run / kMetricsName, [&](const std::string& line) { last = line; });
  const nlohmann::json json = nlohmann::json::parse(last, nullptr, false);
  const auto number = [&](const char* name) {
    return json.contains(name) && json[name].is_number() ? json[name].get<double>() : 0;
  };
  return {.step = static_cast<int64_t>(number("step")), .seconds = number("seconds")};
}

MetricsFile::MetricsFile(const std::filesystem::path& run, int64_t steps)
    : file_(run / kMetricsName, bytes_of_steps(run / kMetricsName, steps)) {}

void MetricsFile::append(const StepRecord& record) {
  std::string line =
      fmt::format(R"({{"step": {}, "loss": {}, "lr": {}, "step_ms": {:.3f}, "seconds": {:.3f})",
                  record.step, record.loss, record.lr, record.step_ms, record.seconds);
  const auto add = [&](const std::string& name, std::optional<double> value) {
    if (!value || !std::isfinite(*value)) return;
    using Json = nlohmann::json;
    line += fmt::format(", {}: {}", Json(name).dump(-1, ' ', false, Json::error_handler_t::replace),
                        *value);
  };
  add("gradient_norm", record.gradient_norm);
  for (const auto& [name, value] : record.metrics) add(name, value);
  add("test_loss", record.test_loss);
  for (const auto& [name, value] : record.test_metrics) add("test_" + name, value);
  file_.append(line + "}\n");
}

}  // namespace weft
