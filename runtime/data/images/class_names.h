// Gives numbers to classes that have names, in folders or in a column.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace weft {

struct ClassNumbers {
  std::vector<int32_t> labels;     // For each of the given names.
  std::vector<std::string> names;  // By label. Empty where the names are themselves numbers.
};

// Names are looked up in `known`, if there are any. Otherwise whole numbers stand for themselves,
// and other names are numbered in sorted order, as torchvision does.
ClassNumbers number_classes(const std::vector<std::string>& names,
                            const std::vector<std::string>& known, const std::string& where);

}  // namespace weft
