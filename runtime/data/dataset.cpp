#include "runtime/data/dataset.h"

#include <algorithm>

#include "layouts/messages.h"

namespace weft {

size_t Example::find(std::string_view field, DType type) const {
  const auto found = std::ranges::find(fields_, field, &Field::name);
  if (found == fields_.end()) {
    Names names;
    for (const Field& known : fields_) names.push_back(known.name);
    refuse("the data set gives a field '{}', which the task does not have. {}", field,
           suggest(field, names));
  }
  if (found->type != type) {
    refuse("the data set gives the field '{}' as {}, but the task has it as {}", field,
           name_of(type), name_of(found->type));
  }
  return found - fields_.begin();
}

bool Example::has(std::string_view field) const {
  return std::ranges::count(fields_, field, &Field::name) > 0;
}

std::span<float> Example::floats(std::string_view field) const {
  const size_t i = find(field, DType::f32);
  return {reinterpret_cast<float*>(places_[i]), static_cast<size_t>(fields_[i].shape.elements())};
}

std::span<int32_t> Example::integers(std::string_view field) const {
  const size_t i = find(field, DType::i32);
  return {reinterpret_cast<int32_t*>(places_[i]), static_cast<size_t>(fields_[i].shape.elements())};
}

}  // namespace weft
