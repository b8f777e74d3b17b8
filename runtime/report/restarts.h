// restarts.jsonl: each time that a run had to start again, why, and what that cost.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace weft {

struct Restart {
  std::string id;  // From the weft that started the ranks, or empty.
  std::string cause;
  int64_t step = 0;          // The last that the job before had finished.
  int64_t resumed_step = 0;  // That of the checkpoint.
  double seconds_lost = 0;   // On the steps to repeat, and until training went on.
  std::string mesh;          // Of the new job.

  int64_t steps_repeated() const { return step - resumed_step; }
};

// Where a job is about to go on from.
struct Resumption {
  int64_t step = 0;
  double seconds = 0;  // Of training, up to that step.
  std::string mesh;
};

// Adds this start to the run's file if the job before it ended early, and gives all restarts. It
// reads the metrics, so call it before they are cut back to the checkpoint.
std::vector<Restart> record_restarts(const std::filesystem::path& run, const Resumption& now);

int64_t steps_repeated(const std::vector<Restart>& restarts);
// Of all the time that the run took. `seconds` are those of the steps that it kept.
double useful_share(const std::vector<Restart>& restarts, double seconds);

}  // namespace weft
