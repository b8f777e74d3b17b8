// `weft predict` of the pictures or texts on its command line.
#pragma once

#include "launch/command.h"
#include "runtime/job/job.h"

namespace weft {

bool classifies_pictures(const Job& job);

// Each prints a line for each picture or text. Collective.
void predict_pictures(Cluster& cluster, const Invocation& invocation, Job job);
void predict_texts(Cluster& cluster, const Invocation& invocation, Job job);

}  // namespace weft
