#include "runtime/engine/programs.h"

#include <algorithm>
#include <map>

#include "runtime/compile/draft.h"
#include "runtime/compile/verify.h"
#include "runtime/device/device.h"
#include "runtime/ops/ops.h"
#include "runtime/ops/sources.h"
#include "runtime/optimizers/update.h"

namespace weft {
namespace {

// NCCL connects two ranks of a communicator when they first exchange a message. Over NVSwitch that
// takes 6 MiB each way on each of 32 channels. Between nodes, all peers share their buffers.
int64_t connection_bytes(const std::vector<Compiled>& all, int rank, int ranks_per_node) {
  constexpr int64_t kBytesForPeer = 384 << 20;
  std::map<std::vector<int>, std::set<int>> peers;  // By a communicator's ranks.
  for (const Compiled& compiled : all) {
    for (const Instruction& instruction : compiled.program.instructions) {
      const auto* collective = std::get_if<Collective>(&instruction.work);
      if (collective == nullptr) continue;
      const std::vector<int>& ranks = compiled.program.groups[collective->group].ranks;
      if (collective->kind == CollectiveKind::all_to_all)
        peers[ranks].insert(ranks.begin(), ranks.end());
      for (const Part& part : collective->parts) {
        for (const PeerMessage& message : part.sends) peers[ranks].insert(ranks[message.member]);
        for (const PeerMessage& message : part.receives) peers[ranks].insert(ranks[message.member]);
      }
    }
  }
  const auto is_neighbour = [&](int peer) {
    return peer != rank && peer / ranks_per_node == rank / ranks_per_node;
  };
  int64_t count = 0;
  for (const auto& entry : peers) count += std::ranges::count_if(entry.second, is_neighbour);
  return count * kBytesForPeer;
}

}  // namespace

std::string to_string(const Footprint& footprint) {
  return fmt::format(
      "parameters {}, optimizer state {}, activations and gradients {}, inputs and other state "
      "{}{}",
      format_bytes(footprint.parameters), format_bytes(footprint.optimizer),
      format_bytes(footprint.arena), format_bytes(footprint.io + footprint.other_state),
      footprint.connections == 0
          ? ""
          : ", NCCL's buffers for its peers " + format_bytes(footprint.connections));
}

void Programs::note_names(const Graph& graph) {
  for (std::string& name : graph.dimension_names()) dimensions_.insert(std::move(name));
  for (std::string& path : graph.scope_paths()) scopes_.insert(std::move(path));
}

int Programs::add(const Graph& graph) {
  note_names(graph);
  compile_for_stages(graph, target_);
  return size() - 1;
}

void Programs::compile_for_stages(const Graph& graph, const Target& target) {
  if (compiled_.empty()) {
    pipeline_ = Pipeline::of(target_, dimensions_.contains(kLayers));
    for (const int rank :
         target_.rules.mesh().group(target_.rank, all_stages_ ? pipeline_.axes : 0)) {
      if (rank != target_.rank) others_.emplace_back(target_).target_.rank = rank;
    }
  }
  std::vector<Recipient> recipients = {{target_.rank, &state_}};
  for (Programs& other : others_) recipients.push_back({other.target_.rank, &other.state_});
  std::vector<Compiled> all = compile(graph, target, pipeline_, recipients);
  for (size_t i = 0; i < all.size(); ++i) {
    if (is_verifying()) verify_memory(all[i].program);
    (i == 0 ? *this : others_[i - 1]).compiled_.push_back(std::move(all[i]));
  }
}

std::vector<const Programs*> Programs::stages() const {
  std::vector<const Programs*> all = {this};
  for (const Programs& other : others_) all.push_back(&other);
  std::ranges::sort(all, {}, [](const Programs* programs) { return programs->target_.rank; });
  return all;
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
  compile_for_stages(graph, fused);
}

Footprint Programs::footprint(int ranks_per_node) const {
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
  if (target_.backend == kernels::Backend::cuda)
    footprint.connections = connection_bytes(compiled_, target_.rank, ranks_per_node);
  return footprint;
}

std::vector<StoredTensor> Programs::stored_tensors() const {
  std::vector<StoredTensor> tensors;
  const Mesh& mesh = target_.rules.mesh();
  std::vector<RankAxis> axes(mesh.axes().rank());
  for (int axis = mesh.axes().rank(), stride = 1; axis-- > 0; stride *= mesh.parts(axis))
    axes[axis] = {mesh.parts(axis), stride};
  const std::vector<int> first_of_stage = mesh.group(0, pipeline_.axes);

  for (const StateLayout::Entry& entry : state_.entries()) {
    Spread& spread = tensors.emplace_back(entry.stored).spread;
    for (int d = 0; d < entry.variable.shape.rank(); ++d) {
      for (const int axis : entry.layout.splits[d]) spread.cuts.push_back({d, axes[axis]});
    }
    AxisSet replicating = mesh.real_axes() & ~entry.layout.split_axes();
    if (entry.stage != kEveryStage) {
      replicating &= ~pipeline_.axes;
      spread.first_rank = first_of_stage[entry.stage];
    }
    for (int axis = 0; axis < std::ssize(axes); ++axis) {
      if ((replicating & axis_bit(axis)) != 0) spread.replicas.push_back(axes[axis]);
    }
  }
  return tensors;
}

}  // namespace weft
