// Writes weights as PyTorch reads them, one tensor at a time.
#pragma once

#include "runtime/weights/source.h"

namespace weft {

// Gives all of a variable, in the order of its dimensions in memory.
using ReadWhole = std::function<std::vector<float>(const Variable&)>;

void write_weights(const std::filesystem::path& file, const std::vector<Variable>& variables,
                   const ReadWhole& read);

}  // namespace weft
