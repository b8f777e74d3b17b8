// Map: one formula for each segment, whose blocks the workers share out in order.
#include "kernels/cpu/formula.h"

namespace weft::kernels::cpu {
namespace {

// Follows the first output through memory. The rows of a block run along an input's adjacent
// elements where its columns do not.
Nest nest_of(std::vector<View> views, size_t inputs) {
  sort_dimensions(views, inputs, 0, views[0].rank());
  collapse(views, 0);
  while (views[0].rank() < 2) insert_dimension(views, 0);
  const int last = views[0].rank() - 1;
  for (const View& view : views) {
    const auto unit = std::find(view.strides.begin(), view.strides.end(), 1);
    if (view.is_counter() || view.strides[last] <= 1 || unit == view.strides.end()) continue;
    move_dimension(views, static_cast<int>(unit - view.strides.begin()), last - 1);
    return {std::move(views), last - 1, last};
  }
  // Small blocks cost more to set up than to compute, as those of a few short heads would.
  const Extents& extents = views[0].extents;
  const bool small = last > 1 && extents[last - 1] * extents[last] <= kBlock / 4 &&
                     extents[last - 2] > extents[last - 1];
  return {std::move(views), small ? last - 2 : last - 1, last};
}

}  // namespace

Tasks tasks_of(const Map& map, const Call& call, const Site& site) {
  const int64_t inputs = std::ssize(call.inputs) / map.segments;
  const int64_t outputs = std::ssize(call.outputs) / map.segments;
  std::vector<Formula> formulas;
  int64_t blocks = 0, elements = 0, space = 0;
  for (int s = 0; s < map.segments; ++s) {
    std::vector<View> views(call.inputs.begin() + s * inputs,
                            call.inputs.begin() + (s + 1) * inputs);
    views.insert(views.end(), call.outputs.begin() + s * outputs,
                 call.outputs.begin() + (s + 1) * outputs);
    if (views[0].elements() == 0) continue;
    elements += views[0].elements();
    formulas.emplace_back(map.expr, nest_of(std::move(views), inputs), inputs, 0, site);
    blocks += formulas.back().nest().blocks();
    space = std::max(space, formulas.back().space());
  }
  auto run = [blocks, formulas = std::move(formulas)](const Worker& worker) {
    Range mine = share(blocks, worker);
    for (const Formula& formula : formulas) {
      const Nest& nest = formula.nest();
      const int64_t count = nest.blocks();
      const int64_t begin = std::max<int64_t>(mine.begin, 0), end = std::min(mine.end, count);
      mine = {mine.begin - count, mine.end - count};
      if (begin >= end) continue;
      formula.start(worker.space);
      Nest::Block block = nest.block(begin);
      for (int64_t b = begin; b < end; ++b, nest.advance(block))
        formula.evaluate(block, worker.space);
    }
  };
  return {{workers_for(site, blocks, elements), space, std::move(run)}};
}

}  // namespace weft::kernels::cpu
