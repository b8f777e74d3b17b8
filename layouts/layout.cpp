#include "layouts/layout.h"

#include "layouts/messages.h"

namespace weft {

AxisSet to_set(const AxisList& axes) {
  AxisSet set = 0;
  for (int axis : axes) set |= axis_bit(axis);
  return set;
}

AxisSet Layout::split_axes() const {
  AxisSet set = 0;
  for (const AxisList& axes : splits) set |= to_set(axes);
  return set;
}

Range block_of(int64_t size, const AxisList& axes, const Mesh& mesh, const Coordinates& place) {
  Range block{0, size};
  for (int axis : axes) {
    const int64_t piece = ceil_div(block.size(), mesh.parts(axis));
    const int64_t begin = std::min(block.begin + piece * place[axis], block.end);
    block = {begin, std::min(begin + piece, block.end)};
  }
  return block;
}

Box box_of(const Shape& shape, const Layout& layout, const Mesh& mesh, const Coordinates& place) {
  Box box(shape.rank());
  for (int d = 0; d < shape.rank(); ++d) {
    box[d] = block_of(shape[d].size, layout.splits[d], mesh, place);
  }
  return box;
}

Box whole_box(const Shape& shape) {
  Box box(shape.rank());
  for (int d = 0; d < shape.rank(); ++d) box[d] = {0, shape[d].size};
  return box;
}

std::string to_string(const Shape& shape, const Layout& layout, const Mesh& mesh) {
  Names dims;
  for (int d = 0; d < shape.rank(); ++d) {
    dims.push_back(fmt::format("{}:{}", shape[d].name, shape[d].size));
    for (int axis : layout.splits[d]) dims.back() += "/" + mesh.axes()[axis].name;
  }
  const std::string text = "[" + join(dims) + "]";
  return layout.partial == 0 ? text : text + " partial over " + join(mesh.names(layout.partial));
}

}  // namespace weft
