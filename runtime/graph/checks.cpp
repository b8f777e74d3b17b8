#include "runtime/graph/checks.h"

#include "kernels/view.h"

namespace weft {

const Dim& Check::dim(const Shape& shape, const std::string& name) const {
  const int d = shape.find(name);
  if (d < 0) {
    fail("{} has no dimension '{}'. {}", to_string(shape), name, suggest(name, shape.names()));
  }
  return shape[d];
}

void Check::has_all(const Shape& shape, const Names& names) const {
  for (const std::string& name : names) dim(shape, name);
}

void Check::valid(const Shape& shape) const {
  // Packing a tensor for a collective takes one more dimension.
  constexpr int kMostDimensions = kernels::kMaxRank - 1;
  if (shape.rank() > kMostDimensions) {
    fail("{} has more than {} dimensions", to_string(shape), kMostDimensions);
  }
  double elements = 1;
  for (int d = 0; d < shape.rank(); ++d) {
    if (shape.find(shape[d].name) != d) {
      fail("{} has '{}' twice; rename one of them", to_string(shape), shape[d].name);
    }
    if (shape[d].size < 1) fail("'{}' is empty in {}", shape[d].name, to_string(shape));
    elements *= static_cast<double>(shape[d].size);
  }
  if (elements > 0x1p50) fail("{} has more than 2^50 elements", to_string(shape));
}

Shape Check::united(const Shape& a, const Shape& b) const {
  Shape all = a;
  for (const Dim& next : b) {
    const int d = a.find(next.name);
    if (d < 0) {
      all.push_back(next);
    } else if (a[d].size != next.size) {
      fail("{} and {} disagree on the size of '{}'", to_string(a), to_string(b), next.name);
    }
  }
  return all;
}

void Check::same(const Shape& a, const Shape& b) const {
  if (a.rank() != b.rank() || united(a, b).rank() != a.rank()) {
    fail("{} and {} should have the same dimensions", to_string(a), to_string(b));
  }
}

void Check::countable(const Dim& counted) const {
  if (counted.size > (1 << 24)) {
    fail("'{}' has {} indices, and they are exact only up to 2^24", counted.name, counted.size);
  }
}

}  // namespace weft
