// Opens a job's data through its task.
#pragma once

#include "runtime/data/data_source.h"
#include "runtime/job/job.h"

namespace weft {

// On this rank alone. Of .npy files, those of the `optional` fields may be missing.
std::unique_ptr<Dataset> open_dataset(const Job& job, const DataRequest& request,
                                      const Names& optional = {});

// Also gives the job the sizes and the targets that the data decides. Collective.
DataSource open_for_training(Cluster& cluster, Job& job);

// These two are for a model whose sizes are settled, and refuse data without test examples. Testing
// gives the job its targets. For predicting, nothing is held out and the `unread` fields may be
// missing. Collective.
DataSource open_for_testing(Cluster& cluster, Job& job);
DataSource open_for_predicting(Cluster& cluster, const Job& job, const DataInfo& provenance,
                               const Names& unread);

}  // namespace weft
