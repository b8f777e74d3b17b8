// A data set for language models, cut from a stream of tokens.
#pragma once

#include "runtime/data/dataset.h"

namespace weft {

std::unique_ptr<Dataset> open_text(const DataRequest& request);

}  // namespace weft
