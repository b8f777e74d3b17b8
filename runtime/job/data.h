// Opens a job's data through its task.
#pragma once

#include "runtime/data/data_source.h"
#include "runtime/data/records/record_encoder.h"
#include "runtime/job/job.h"

namespace weft {

// On this rank alone. Of .npy files, those of the `optional` fields may be missing.
std::unique_ptr<Dataset> open_dataset(const Job& job, const DataRequest& request,
                                      const Names& optional = {});

// Also gives the job the sizes and the rows that the data decides. Collective.
DataSource open_for_training(Cluster& cluster, Job& job);

// Where the weights leave the size of pictures open, gives the job that of its --data. Collective.
void take_picture_size(Cluster& cluster, Job& job);

// These two are for a model whose sizes are settled, and refuse data without test examples. Testing
// gives the job its rows. For predicting, nothing is held out and the `unread` fields may be
// missing. Collective.
DataSource open_for_testing(Cluster& cluster, Job& job);
DataSource open_for_predicting(Cluster& cluster, const Job& job, const DataInfo& provenance,
                               const Names& unread);

// For a text from the command line, which is to be read as such a record would be.
RecordEncoder encoder_for(const Job& job, RecordKind kind);

}  // namespace weft
