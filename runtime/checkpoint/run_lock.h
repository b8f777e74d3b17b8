// Makes a run's folder this job's own.
#pragma once

#include <filesystem>

#include "runtime/cluster/cluster.h"
#include "runtime/cluster/descriptor.h"

namespace weft {

class RunLock {
 public:
  // Makes the folder if need be. Refuses if another job holds it, if it has a run and `resume` is
  // false, or if some host does not see it. The lock goes with the process, however that ends.
  // With `patience`, the other job is taken to be dying: it is waited for that many seconds, and
  // then the failure has kRetryStatus. Collective.
  RunLock(Cluster& cluster, const std::filesystem::path& run, bool resume, double patience = 0);

 private:
  Descriptor file_;
};

// On rank 0 of a job that holds the lock: fails if the job has been given up, and another has it.
void require_own_lock(const std::filesystem::path& run);

}  // namespace weft
