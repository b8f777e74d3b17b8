// Rectangular parts of a tensor, in global indices.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace weft {

// The indices from `begin` up to, and without, `end`.
struct Range {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }
  bool empty() const { return end <= begin; }
  bool contains(Range other) const {
    return other.empty() || (begin <= other.begin && other.end <= end);
  }
  bool operator==(const Range&) const = default;
};

// One range for each dimension.
using Box = std::vector<Range>;

inline int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }

inline Range intersect(Range a, Range b) {
  const int64_t begin = std::max(a.begin, b.begin);
  return {begin, std::max(begin, std::min(a.end, b.end))};
}

// The least range that contains both.
inline Range enclose(Range a, Range b) {
  return a.empty() ? b : b.empty() ? a : Range{std::min(a.begin, b.begin), std::max(a.end, b.end)};
}

inline Box intersect(Box a, const Box& b) {
  for (size_t d = 0; d < a.size(); ++d) a[d] = intersect(a[d], b[d]);
  return a;
}

inline int64_t volume(const Box& box) {
  int64_t count = 1;
  for (Range range : box) count *= range.size();
  return count;
}

}  // namespace weft
