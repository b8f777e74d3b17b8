// Gives plain text and token files the field "positions", for --pack and --document-masks.
#pragma once

#include "runtime/data/dataset.h"

namespace weft {

// With --document-masks a document ends after each EOS. Otherwise a row is one document.
std::unique_ptr<Dataset> with_positions(std::unique_ptr<Dataset> stream,
                                        const DataRequest& request);

}  // namespace weft
