// Gives numbers to classes that have names, in folders or in a column, and counts their examples.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace weft {

struct ClassNumbers {
  std::vector<int32_t> labels;     // For each of the given names.
  std::vector<std::string> names;  // By label. Empty where the names are themselves numbers.
};

// Whether a name stands for itself as a label. Long numbers do not, since they are identifiers.
bool is_class_number(const std::string& name);

// Names are looked up in `known`, if there are any. Otherwise whole numbers stand for themselves,
// and other names are numbered in sorted order, as torchvision does.
ClassNumbers number_classes(const std::vector<std::string>& names,
                            const std::vector<std::string>& known, const std::string& where);

// Notes that list the classes with their counts, and warn of names that are probably one class.
// `names` is by label, or empty.
std::vector<std::string> describe_classes(const std::vector<int32_t>& labels,
                                          const std::vector<std::string>& names);

}  // namespace weft
