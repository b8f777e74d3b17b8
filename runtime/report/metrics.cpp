#include "runtime/report/metrics.h"

#include <cmath>
#include <cstring>
#include <nlohmann/json.hpp>

#include "layouts/messages.h"

namespace weft {

StepRecord last_step_in(const std::filesystem::path& run) {
  std::ifstream file(run / kMetricsName);
  std::string last;
  for (std::string line; std::getline(file, line) && !file.eof();) last.swap(line);
  const nlohmann::json json = nlohmann::json::parse(last, nullptr, false);
  const auto number = [&](const char* name) {
    return json.contains(name) && json[name].is_number() ? json[name].get<double>() : 0;
  };
  return {.step = static_cast<int64_t>(number("step")), .seconds = number("seconds")};
}

MetricsFile::MetricsFile(const std::filesystem::path& run, int64_t steps)
    : path_(run / kMetricsName) {
  if (std::ifstream old(path_); old) {
    int64_t bytes = 0;
    constexpr std::string_view kStart = "{\"step\": ";
    for (std::string line; std::getline(old, line) && !old.eof(); bytes += std::ssize(line) + 1) {
      if (!line.starts_with(kStart) || std::strtoll(&line[kStart.size()], nullptr, 10) > steps)
        break;
    }
    std::filesystem::resize_file(path_, bytes);
  }
  file_.open(path_, std::ios::app);
  if (!file_) fail("cannot write {}: {}", path_.string(), std::strerror(errno));
}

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
  if (!(file_ << line << "}\n").flush())
    fail("cannot write {}: {}", path_.string(), std::strerror(errno));
}

}  // namespace weft
