// Writes weights as PyTorch reads them, one tensor at a time.
#pragma once

#include "runtime/weights/source.h"

namespace weft {

void write_weights(const std::filesystem::path& file, const std::vector<Variable>& variables,
                   const ReadWeight& read);

}  // namespace weft
