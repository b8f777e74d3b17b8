#include "runtime/report/restarts.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <fstream>
#include <nlohmann/json.hpp>

#include "runtime/checkpoint/run_folder.h"
#include "runtime/cluster/news.h"
#include "runtime/files/files.h"
#include "runtime/report/metrics.h"
#include "runtime/report/summary.h"

namespace weft {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Restart, id, cause, step, resumed_step, seconds_lost, mesh)

namespace {

namespace fs = std::filesystem;

// The account is no reason to refuse a run, so a line that cannot be read is left out.
std::vector<Restart> read_restarts(const fs::path& run) {
  std::vector<Restart> restarts;
  for_each_line(run / kRestartsName, [&](const std::string& line) {
    try {
      restarts.push_back(nlohmann::json::parse(line).get<Restart>());
    } catch (const nlohmann::json::exception&) {
      return;
    }
  });
  return restarts;
}

void write_restarts(const fs::path& run, const std::vector<Restart>& restarts) {
  std::string text;
  for (const Restart& restart : restarts) {
    nlohmann::json line = restart;
    line["version"] = 1;
    text += line.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) + "\n";
  }
  write_whole_file(run / kRestartsName, text);
}

// Since the last step ended. Both times are the file system's, whose clock may not be this host's.
double seconds_idle(const fs::path& run) {
  std::error_code missing;
  const fs::file_time_type last = fs::last_write_time(run / kMetricsName, missing);
  if (missing) return 0;
  utimensat(AT_FDCWD, (run / kMetricsName).c_str(), nullptr, 0);
  const std::chrono::duration<double> idle = fs::last_write_time(run / kMetricsName) - last;
  return std::max(idle.count(), 0.0);
}

}  // namespace

std::vector<Restart> record_restarts(const fs::path& run, const Resumption& now) {
  std::vector<Restart> restarts = read_restarts(run);
  const StepRecord last = last_step_in(run);
  std::string last_words;
  std::getline(std::ifstream(run / kLastWordsName), last_words);

  // Jobs that were lost before they came this far are recorded now, at no cost of their own.
  const size_t first_new = restarts.size();
  for (const LostAttempt& lost : lost_attempts()) {
    if (std::ranges::count(restarts, lost.id, &Restart::id) == 0)
      restarts.push_back({lost.id, lost.cause, now.step, now.step, 0, now.mesh});
  }
  const bool is_automatic = restarts.size() > first_new;
  if (!is_automatic && (last.step > now.step || !last_words.empty())) {
    const char* silent = "the job ended without a message: it was killed, or its host went down";
    restarts.push_back(
        {"", last_words.empty() ? silent : last_words, now.step, now.step, 0, now.mesh});
  }
  if (restarts.size() > first_new) {
    Restart& restart = restarts[first_new];
    restart.step = std::max(last.step, now.step);
    // How long a job lay in a queue, or waited for a person, says nothing about the run.
    restart.seconds_lost = std::max(last.seconds - now.seconds, 0.0) +
                           (is_automatic ? seconds_idle(run) : seconds_since_process_start());
    write_restarts(run, restarts);
  }
  fs::remove(run / kLastWordsName);
  return restarts;
}

int64_t steps_repeated(const std::vector<Restart>& restarts) {
  int64_t steps = 0;
  for (const Restart& restart : restarts) steps += restart.steps_repeated();
  return steps;
}

double useful_share(const std::vector<Restart>& restarts, double seconds) {
  double lost = 0;
  for (const Restart& restart : restarts) lost += restart.seconds_lost;
  return lost > 0 ? seconds / (seconds + lost) : 1;
}

}  // namespace weft
