#include "runtime/train/programs.h"

#include "runtime/compile/draft.h"
#include "runtime/device/device.h"
#include "runtime/ops/ops.h"
#include "runtime/ops/sources.h"
#include "runtime/train/update.h"

namespace weft {

std::string to_string(const Footprint& footprint) {
  return fmt::format(
      "parameters {}, optimizer state {}, activations and gradients {}, inputs and other state {}",
      format_bytes(footprint.parameters), format_bytes(footprint.optimizer),
      format_bytes(footprint.arena), format_bytes(footprint.io + footprint.other_state));
}

int Programs::add(const Graph& graph) {
  for (std::string& name : graph.dimension_names()) dimensions_.insert(std::move(name));
  for (std::string& path : graph.scope_paths()) scopes_.insert(std::move(path));
  state_.add(graph, target_);
  compiled_.push_back(compile(graph, target_, state_));
  return size() - 1;
}

void Programs::complete(uint64_t seed, bool checks_rules) {
  scopes_.insert(kOptimizerScope);  // So that a run's layout also serves to evaluate it.
  if (checks_rules)
    target_.rules.check({dimensions_.begin(), dimensions_.end()}, {scopes_.begin(), scopes_.end()});
  Graph graph({.seed = seed});
  for (const StateLayout::Entry& entry : state_.entries()) {
    const Init init = entry.variable.storage.init;
    if (init.kind == Init::Kind::constant && init.value == 0) continue;  // State starts as zeros.
    const int number = graph.declare(entry.variable, {"initialize"});
    assign(graph.stored()[number].initial, initial_value(graph, entry.variable));
  }
  Target fused = target_;
  fused.optimize = true;  // Or else every variable would first be made in the arena.
  compiled_.push_back(compile(graph, fused, state_));
}

Footprint Programs::footprint() const {
  Footprint footprint;
  for (const StateLayout::Entry& entry : state_.entries()) {
    (entry.variable.trainable                           ? footprint.parameters
     : is_within(entry.variable.scope, kOptimizerScope) ? footprint.optimizer
                                                        : footprint.other_state) +=
        aligned(volume(entry.stored.box) * size_of(entry.stored.type));
  }
  for (const Compiled& compiled : compiled_) {
    footprint.arena = std::max(footprint.arena, compiled.program.arena_bytes);
    footprint.io += kRunsInFlight * (compiled.program.input_bytes + compiled.program.output_bytes);
  }
  return footprint;
}

std::vector<StoredTensor> Programs::stored_tensors() const {
  std::vector<StoredTensor> tensors;
  for (const StateLayout::Entry& entry : state_.entries()) tensors.push_back(entry.stored);
  return tensors;
}

}  // namespace weft
