#include "launch/supervisor/smaller_mesh.h"

#include <algorithm>

#include "layouts/rules.h"
#include "runtime/settings/strategy_names.h"

namespace weft {
namespace {

AxisSet batch_axes(const Mesh& mesh, const std::string& layout) {
  if (const std::optional<Strategy> strategy = parse_strategy(layout)) {
    AxisSet axes = mesh.real_axes();
    if (strategy->pipeline) axes &= ~axis_bit(0);
    if (strategy->model != Strategy::ModelAxis::whole) axes &= ~axis_bit(mesh.axes().rank() - 1);
    return axes;
  }
  if (layout.empty() || layout == "auto") return mesh.real_axes();
  AxisSet axes = 0;
  const Rules rules = Rules::parse(layout, mesh);
  for (const Rule& rule : rules.list()) {
    if (rule.dimension == "batch") axes |= axis_bit(rule.axis);
  }
  return axes;
}

}  // namespace

Mesh smaller_mesh(const Mesh& mesh, const std::string& layout, int ranks) {
  std::vector<Dim> axes(mesh.axes().begin(), mesh.axes().end());
  const AxisSet first = batch_axes(mesh, layout);
  int64_t size = mesh.size();
  for (const bool splits_batch : {true, false}) {
    for (int axis = 0; axis < std::ssize(axes) && size > ranks; ++axis) {
      if (((first & axis_bit(axis)) != 0) != splits_batch) continue;
      const int64_t others = size / axes[axis].size;
      axes[axis].size = std::max<int64_t>(ranks / others, 1);
      size = others * axes[axis].size;
    }
  }
  Shape shape;
  for (const Dim& axis : axes) shape = shape + Shape{axis};
  return Mesh(shape);
}

}  // namespace weft
