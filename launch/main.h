// Gives a program all of weft's commands.
#pragma once

#include <vector>

#include "runtime/tasks/model.h"

namespace weft {

// Runs the command that `argv` names, and gives its exit status. `models` come before the built-in
// ones, and the first of them is the default of --model.
int run_command(int argc, char** argv, std::vector<Model> models = {});

}  // namespace weft
