// How one tensor lies on a mesh, and which box of it each rank holds.
#pragma once

#include <string>
#include <vector>

#include "layouts/box.h"
#include "layouts/mesh.h"

namespace weft {

// The axes that split one dimension, outer first.
using AxisList = std::vector<int>;

AxisSet to_set(const AxisList& axes);

// Each axis splits one dimension, holds partial results, or else replicates the tensor.
struct Layout {
  std::vector<AxisList> splits;  // For each dimension of the tensor.
  AxisSet partial = 0;

  static Layout replicated(const Shape& shape) { return {std::vector<AxisList>(shape.rank())}; }
  AxisSet split_axes() const;
  AxisSet used_axes() const { return split_axes() | partial; }
  bool operator==(const Layout&) const = default;
};

// Each axis cuts the block before it into pieces of ceil(size / parts), so the last ones may be
// short or empty.
Range block_of(int64_t size, const AxisList& axes, const Mesh& mesh, const Coordinates& place);
Box box_of(const Shape& shape, const Layout& layout, const Mesh& mesh, const Coordinates& place);
Box whole_box(const Shape& shape);

// "[batch:64/data, hidden:500] partial over model"
std::string to_string(const Shape& shape, const Layout& layout, const Mesh& mesh);

}  // namespace weft
