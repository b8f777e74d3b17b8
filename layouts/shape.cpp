#include "layouts/shape.h"

#include <algorithm>

#include "layouts/messages.h"

namespace weft {

int64_t Shape::elements() const {
  int64_t count = 1;
  for (const Dim& dim : dims_) count *= dim.size;
  return count;
}

Names Shape::names() const { return {dims_.begin(), dims_.end()}; }

std::vector<int64_t> Shape::sizes() const {
  std::vector<int64_t> sizes(dims_.size());
  for (int d = 0; d < rank(); ++d) sizes[d] = dims_[d].size;
  return sizes;
}

int Shape::find(std::string_view name) const {
  for (int d = 0; d < rank(); ++d) {
    if (dims_[d].name == name) return d;
  }
  return -1;
}

Shape Shape::without(const Names& names) const {
  Shape rest;
  for (const Dim& dim : dims_) {
    if (std::find(names.begin(), names.end(), dim.name) == names.end()) rest.push_back(dim);
  }
  return rest;
}

Shape Shape::replace(std::string_view name, const Shape& dims) const {
  Shape result;
  for (const Dim& dim : dims_) {
    if (dim.name == name) {
      result.dims_.insert(result.end(), dims.begin(), dims.end());
    } else {
      result.push_back(dim);
    }
  }
  return result;
}

Shape Shape::operator+(const Shape& more) const {
  Shape result = *this;
  result.dims_.insert(result.end(), more.begin(), more.end());
  return result;
}

std::string to_string(const Shape& shape) {
  Names parts;
  for (const Dim& dim : shape) parts.push_back(fmt::format("{}:{}", dim.name, dim.size));
  return "[" + join(parts) + "]";
}

}  // namespace weft
