// The exit status that each kind of failure gives. docs/commands.md lists them.
#pragma once

#include <cstdlib>
#include <string>

#include "layouts/error.h"

namespace weft {

constexpr int kWrongInputStatus = 2;
// The same command with --resume may succeed: EX_UNAVAILABLE.
constexpr int kRetryStatus = 69;
// The run stopped early, with a checkpoint saved: EX_TEMPFAIL.
constexpr int kStoppedStatus = 75;

// A failure with a status of its own.
class StatusError : public Error {
 public:
  StatusError(int status, const std::string& message) : Error(message), status_(status) {}
  int status() const { return status_; }

 private:
  int status_;
};

inline int status_of(const std::exception& error) {
  if (const auto* own = dynamic_cast<const StatusError*>(&error)) return own->status();
  return dynamic_cast<const InputError*>(&error) != nullptr ? kWrongInputStatus : 1;
}

// Throws a failure again that has crossed between ranks or threads as a status and a text.
[[noreturn]] inline void throw_with_status(int status, const std::string& message) {
  if (status == kWrongInputStatus) throw InputError(message);
  throw StatusError(status, message);
}

// Set for ranks that weft starts and watches. See runtime/cluster/news.h.
constexpr const char* kAttemptVariable = "WEFT_ATTEMPT";

// Of a job that has lost a rank, a GPU or a link. It is 1, which scripts may count on, unless
// something stands by to start the job again.
inline int lost_status() {
  for (const char* name : {kAttemptVariable, "SLURM_JOB_ID", "KUBERNETES_SERVICE_HOST"}) {
    if (std::getenv(name) != nullptr) return kRetryStatus;
  }
  return 1;
}

}  // namespace weft
