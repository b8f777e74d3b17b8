// Gathers a finished run's report from its summary, its metrics and its data.
#pragma once

#include "runtime/job/job.h"
#include "runtime/report/report.h"
#include "runtime/report/summary.h"

namespace weft {

// For rank 0, once metrics.jsonl is complete. `devices` has a description for each rank.
Report report_of(const Job& job, const Summary& summary, const Dataset& dataset,
                 const Names& devices);

}  // namespace weft
