#include "runtime/compile/state_layout.h"

#include "runtime/compile/draft.h"

namespace weft {

void StateLayout::add(const Graph& graph, const Target& target) {
  const Mesh& mesh = target.rules.mesh();
  const Coordinates place = mesh.coordinates(target.rank);
  for (const Graph::Stored& stored : graph.stored()) {
    const Variable& variable = stored.variable;
    const auto [found, is_new] = by_name_.try_emplace(variable.name, entries_.size());
    if (!is_new) {
      const Shape& before = entries_[found->second].variable.shape;
      if (before == variable.shape) continue;
      refuse("'{}' is {} in one program and {} in another", variable.name, to_string(before),
             to_string(variable.shape));
    }
    const Layout layout = target.rules.apply(variable.shape, variable.scope);
    const Box box = box_of(variable.shape, layout, mesh, place);
    bool primary = true;
    for (int axis = 0; axis < mesh.axes().rank(); ++axis) {
      primary = primary && (place[axis] == 0 || (layout.split_axes() & axis_bit(axis)) != 0);
    }
    entries_.push_back(
        {variable,
         layout,
         {variable.name, variable.type, variable.shape.sizes(), box, bytes_, primary}});
    bytes_ += aligned(volume(box) * size_of(variable.type));
  }
}

const StateLayout::Entry& StateLayout::at(const std::string& name) const {
  const auto found = by_name_.find(name);
  if (found != by_name_.end()) return entries_[found->second];
  Names known;
  for (const Entry& entry : entries_) known.push_back(entry.variable.name);
  refuse("there is no stored tensor '{}'. {}", name, suggest(name, known));
}

int64_t StateLayout::parameters() const {
  int64_t count = 0;
  for (const Entry& entry : entries_) {
    if (entry.variable.trainable) count += entry.variable.shape.elements();
  }
  return count;
}

}  // namespace weft
