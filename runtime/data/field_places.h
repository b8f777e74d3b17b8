// The built-in readers serve tasks that leave out some of their fields.
#pragma once

#include "runtime/data/dataset.h"

namespace weft {

// The example's own field, or else `spare` if the task has left that field out.
template <class T>
std::span<T> place_of(const Example& example, const char* field, int64_t size,
                      std::vector<T>& spare) {
  if (!example.has(field)) return spare = std::vector<T>(size);
  if constexpr (std::is_same_v<T, float>) {
    return example.floats(field);
  } else {
    return example.integers(field);
  }
}

}  // namespace weft
