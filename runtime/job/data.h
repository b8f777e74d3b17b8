// Opens a job's data through its task.
#pragma once

#include "runtime/data/data_source.h"
#include "runtime/job/job.h"

namespace weft {

// On this rank alone. Of .npy files, those of the `optional` fields may be missing.
std::unique_ptr<Dataset> open_dataset(const Job& job, const DataRequest& request,
                                      const Names& optional = {});

// Also gives the job the sizes that the data decides. Collective.
DataSource open_for_training(Cluster& cluster, Job& job);

// For a model whose sizes are settled. Refuses data without test examples. Collective.
DataSource open_for_testing(Cluster& cluster, const Job& job, const DataInfo& provenance,
                            const Names& optional = {});

}  // namespace weft
