// The transpose of gather().
#pragma once

#include "runtime/ops/ops.h"

namespace weft {

// Adds each of `updates` to the place along the new dimension `into` that its i32 index names; one
// that is out of range is dropped. `over` are dimensions of the index, and the f32 result has
// `into` in their place. The updates have all of the index's dimensions, and perhaps more.
Tensor scatter_sum(Tensor updates, Tensor index, const Names& over, const Dim& into,
                   Where where = {});

}  // namespace weft
