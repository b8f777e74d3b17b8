#include "layouts/mesh.h"

#include <charconv>

#include "layouts/messages.h"
#include "layouts/pairs.h"

namespace weft {

Mesh Mesh::parse(std::string_view text) {
  const PairList pairs(text, "mesh", "AXIS:SIZE");
  Shape axes;
  for (const Pair& pair : pairs) {
    int size = 0;
    const char* end = pair.right.data() + pair.right.size();
    if (std::from_chars(pair.right.data(), end, size).ptr != end || size < 1) {
      pairs.refuse_at(pair, fmt::format("the size in '{}:{}' must be a whole number from 1 to {}",
                                        pair.left, pair.right, kMaxRanks));
    }
    if (axes.has(pair.left)) {
      pairs.refuse_at(pair, fmt::format("the axis '{}' is named twice", pair.left));
    }
    axes.push_back({pair.left, size});
    if (axes.rank() > kMaxAxes || axes.elements() > kMaxRanks) {
      pairs.refuse_at(pair, fmt::format("'{}:{}' passes the limit of {} axes and {} ranks",
                                        pair.left, pair.right, kMaxAxes, kMaxRanks));
    }
  }
  if (axes.rank() == 0) refuse("the mesh '{}' has no axis; write it like data:2,model:4", text);
  return Mesh(axes);
}

Names Mesh::names(AxisSet axes) const {
  Names names;
  for (int axis = 0; axis < axes_.rank(); ++axis) {
    if (axes & axis_bit(axis)) names.push_back(axes_[axis].name);
  }
  return names;
}

AxisSet Mesh::real_axes() const {
  AxisSet axes = 0;
  for (int axis = 0; axis < axes_.rank(); ++axis) axes |= parts(axis) > 1 ? axis_bit(axis) : 0;
  return axes;
}

Coordinates Mesh::coordinates(int rank) const {
  Coordinates place(axes_.rank());
  for (int axis = axes_.rank() - 1; axis >= 0; rank /= parts(axis--)) {
    place[axis] = rank % parts(axis);
  }
  return place;
}

std::vector<int> Mesh::group(int rank, AxisSet axes) const {
  const Coordinates place = coordinates(rank);
  std::vector<int> ranks = {0};
  for (int axis = 0; axis < axes_.rank(); ++axis) {
    const bool varies = (axes & axis_bit(axis)) != 0;
    std::vector<int> longer;
    for (int prefix : ranks) {
      for (int i = 0; i < (varies ? parts(axis) : 1); ++i) {
        longer.push_back(prefix * parts(axis) + (varies ? i : place[axis]));
      }
    }
    ranks = std::move(longer);
  }
  return ranks;
}

std::string to_string(const Mesh& mesh) {
  Names parts;
  for (const Dim& axis : mesh.axes()) parts.push_back(fmt::format("{}:{}", axis.name, axis.size));
  return join(parts, ",");
}

}  // namespace weft
