// A data set from a folder of .npy files, one for each field and split.
#pragma once

#include "runtime/data/dataset.h"

namespace weft {

// A dimension that is named like one of the request's keys that are 0 takes its size from the
// files, and so decides that key. The fields in `optional` need no file, and are then zeros.
std::unique_ptr<Dataset> open_arrays(const DataRequest& request, const Fields& fields,
                                     const Names& optional = {});

}  // namespace weft
