// The steps that commands share before they run anything.
#pragma once

#include <cstdio>

#include "launch/command.h"
#include "runtime/device/discovery.h"
#include "runtime/engine/engine.h"
#include "runtime/job/graphs.h"

namespace weft {

// Every rank makes the job, and ranks that disagree are refused. Collective.
Job agree_on_job(Cluster& cluster, const std::function<Job()>& make);
Job job_from_weights(Cluster& cluster, const Invocation& invocation);

// Opens this rank's device, and shows on `log` where the ranks are. Collective.
std::unique_ptr<Device> open_and_show(Cluster& cluster, const Settings& settings, std::FILE* log);

// Compiles a job's training_programs, and shows the model and its layout on `log`. Collective.
Programs compile_for_training(Cluster& cluster, const Device& device, Job& job, std::FILE* log);

// Calls `make` with the job after its layout has been spelled out. Collective.
Programs compile_laid_out(Cluster& cluster, const Device& device, const Job& job,
                          const std::function<Programs(const Job&, const Target&)>& make);

// Compiles one of the graphs of graphs.h, as program 0. Collective.
Programs compile_alone(Cluster& cluster, const Device& device, const Job& job,
                       std::unique_ptr<Graph> (*build)(const Job&, const Target&));

}  // namespace weft
