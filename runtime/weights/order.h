// Files hold a weight's dimensions in PyTorch's order, which need not be their order in memory, and
// either may hold it in bf16.
#pragma once

#include <span>
#include <vector>

#include "kernels/dtype.h"
#include "layouts/shape.h"

namespace weft {

// The same elements with their dimensions in `order`.
std::vector<float> reordered(std::vector<float> values, const Shape& shape, const Names& order);

}  // namespace weft
