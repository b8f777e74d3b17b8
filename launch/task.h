// <weft/task.h>: all of <weft/weft.h>, and what it takes to bring one's own task. It is apart since
// it declares names, such as Batch and Dataset, that many programs have themselves. docs/tasks.md
// is its manual.
#pragma once

#include "launch/weft.h"
#include "runtime/data/dataset.h"
#include "runtime/ops/gradients.h"
#include "runtime/ops/logging.h"
#include "runtime/tasks/task.h"

namespace weft {

// run_command with more names for --task and --optimizer. The first task is the default for
// `models`, or without any, for the built-in ones.
int run_command(int argc, char** argv, std::vector<Model> models, std::vector<Task> tasks,
                std::map<std::string, UpdateFunction> optimizers = {});

}  // namespace weft
