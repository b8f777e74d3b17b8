#include "runtime/compile/compile.h"

#include "runtime/compile/rewrites.h"

namespace weft {

Compiled compile(const Graph& graph, const Target& target, const StateLayout& state) {
  Compiled compiled;
  Draft draft = partition(graph, target, state, compiled);
  const bool overlaps = target.optimize && target.backend == kernels::Backend::cuda;
  if (target.optimize) {
    drop_dead_calls(draft, false);
    fuse_epilogues(draft);
    fuse_maps(draft);
    fuse_reductions(draft);
  }
  drop_dead_calls(draft, true);
  if (target.optimize) {
    batch_sums(draft);
    write_state_in_place(draft);
    write_parts_in_place(draft);
    bucket_gradients(draft);
    if (overlaps) start_gathers_early(draft);
    batch_maps(draft);
  }
  finish_calls(draft, target.backend);
  insert_waits(draft, overlaps);
  compiled.program = plan_memory(std::move(draft), target.optimize);
  compiled.program.tf32 = target.tf32;
  return compiled;
}

std::optional<Rules> fusing_rules_of(const Target& target) {
  return target.optimize ? std::optional(target.rules) : std::nullopt;
}

}  // namespace weft
