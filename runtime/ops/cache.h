// The keys and values that a generating model keeps of earlier tokens.
#pragma once

#include <string>

#include "runtime/graph/tensor.h"

namespace weft {

// Adds x's slices along `position` to those of `cache` along `keys` from scope.offset() on, where
// the cache lies in memory, and gives all of it. `cache` is a state(), with `keys` last but one.
// It starts as zeros, and must be cleared before a place is written again.
Tensor append_to_cache(const Scope& scope, Tensor cache, const std::string& keys, Tensor x,
                       const std::string& position);

}  // namespace weft
