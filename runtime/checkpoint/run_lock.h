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
  // Collective.
  RunLock(Cluster& cluster, const std::filesystem::path& run, bool resume);

 private:
  Descriptor file_;
};

}  // namespace weft
