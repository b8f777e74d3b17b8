// Training from Caffe's solver and net files; see docs/caffe.md.
#pragma once

#include <filesystem>
#include <optional>

#include "runtime/job/catalog.h"
#include "runtime/settings/options.h"

namespace weft {

// The options that a solver's file stands for, or nothing if it is no solver. The option `caffe` is
// the solver itself with its net inside, so a run needs neither file again.
std::optional<Options> read_solver(const std::filesystem::path& path);

// From that option; see Catalog::describe.
Described describe_caffe(const std::string& text, bool has_weights);

}  // namespace weft
