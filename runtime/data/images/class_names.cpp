#include "runtime/data/images/class_names.h"

#include <algorithm>
#include <map>

#include "layouts/messages.h"

namespace weft {

ClassNumbers number_classes(const std::vector<std::string>& names,
                            const std::vector<std::string>& known, const std::string& where) {
  ClassNumbers result;
  // Longer numbers are identifiers, which would make mostly empty classes.
  const auto is_number = [](const std::string& name) {
    return !name.empty() && name.find_first_not_of("0123456789") == std::string::npos &&
           name.size() - std::min(name.find_first_not_of('0'), name.size()) <= 3;
  };
  if (known.empty() && std::all_of(names.begin(), names.end(), is_number)) {
    for (const std::string& name : names) result.labels.push_back(std::stoi(name));
    return result;
  }
  result.names = known.empty() ? names : known;
  if (known.empty()) std::sort(result.names.begin(), result.names.end());
  std::map<std::string_view, int32_t> numbers;
  for (size_t label = 0; label < result.names.size(); ++label)
    numbers.emplace(result.names[label], label);
  for (const std::string& name : names) {
    const auto found = numbers.find(name);
    if (found == numbers.end())
      refuse("{} has the class '{}', which the training data does not. {}", where, name,
             suggest(name, known));
    result.labels.push_back(found->second);
  }
  return result;
}

}  // namespace weft
