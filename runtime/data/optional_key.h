// Reads a key that only some models or tasks have.
#pragma once

#include "runtime/data/sizes.h"

namespace weft {

// 0 if it is not there.
inline int64_t count_if_any(const Sizes& sizes, const std::string& key) {
  return sizes.values().contains(key) ? sizes.count(key, 0) : 0;
}

}  // namespace weft
