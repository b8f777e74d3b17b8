#include "runtime/ops/backpropagate.h"

#include <algorithm>
#include <unordered_set>

#include "runtime/ops/formula.h"

namespace weft {
namespace {

// With --recompute, a layer's gradient reads copies of the layer's ops in place of their results.
// Copies that nothing reads are dropped with all other dead code.
class Recomputer {
 public:
  explicit Recomputer(Graph& graph) : graph_(graph) {}

  Tensors values(const std::vector<int>& ids, const ScopeInfo& reader) {
    Tensors tensors;
    for (int id : ids) tensors.push_back(value(id, reader));
    return tensors;
  }

 private:
  Tensor value(int id, const ScopeInfo& reader) {
    const GraphNode& node = graph_.producer(id);
    const bool repeats = graph_.options().recompute && reader.numbered &&
                         node.scope->layer == reader.layer && graph_.tensor(id).variable < 0;
    if (!repeats) return {graph_, id};
    if (!copies_.contains(id)) {
      const Tensors inputs = values(node.inputs, reader);
      std::vector<TensorType> types;
      types.reserve(node.outputs.size());
      for (int output : node.outputs) types.push_back(graph_.tensor(output));
      graph_.forced_scope = node.scope;
      const Tensors outputs = graph_.add(node.op, inputs, types, {node.op->name});
      for (size_t i = 0; i < outputs.size(); ++i) copies_[node.outputs[i]] = outputs[i];
    }
    return copies_[id];
  }

  Graph& graph_;
  std::unordered_map<int, Tensor> copies_;
};

std::unordered_set<int> dependents(const Graph& graph, const Tensors& targets, int first,
                                   int last) {
  std::unordered_set<int> found;
  for (const Tensor& target : targets) found.insert(target.id());
  for (int n = first; n <= last; ++n) {
    const GraphNode& node = graph.nodes()[n];
    if (std::ranges::none_of(node.inputs, [&](int id) { return found.contains(id); })) continue;
    for (int id : node.outputs) {
      if (graph.tensor(id).type != DType::i32) found.insert(id);
    }
  }
  return found;
}

}  // namespace

void backpropagate(Tensor loss, const Tensors& targets,
                   const std::function<void(int, Tensor)>& arrived) {
  Graph& graph = loss.graph();
  if (loss.shape().rank() != 0) {
    refuse("a loss must be a scalar, and this one is {}", to_string(loss.shape()));
  }
  const int last = graph.tensor(loss.id()).node;
  int first = last;
  std::unordered_map<int, int> target_number;
  for (size_t i = 0; i < targets.size(); ++i) {
    first = std::min(first, graph.tensor(targets[i].id()).node);
    target_number[targets[i].id()] = static_cast<int>(i);
  }
  const std::unordered_set<int> varies = dependents(graph, targets, first, last);

  Recomputer recomputer(graph);
  std::unordered_map<int, Tensor> gradients = {{loss.id(), constant(Scope(graph), {}, 1)}};
  for (int n = last; n >= first; --n) {
    const GraphNode& node = graph.nodes()[n];
    Backward backward;
    for (int id : node.outputs) {
      backward.gradients.push_back(gradients[id]);
      if (gradients[id] && target_number.contains(id)) arrived(target_number[id], gradients[id]);
    }
    for (int id : node.inputs) backward.wanted.push_back(varies.contains(id));
    if (std::ranges::none_of(backward.gradients, [](Tensor t) { return bool{t}; }) ||
        std::ranges::count(backward.wanted, true) == 0) {
      continue;
    }
    if (!node.op->differentiable) {
      refuse(
          "the loss depends on a gradient that passes through {} in the scope '{}', and that op "
          "has no second derivative. Wrap the gradient in stop_gradient(), or build the layer from "
          "element-wise ops and products",
          node.op->name, node.scope->path);
    }
    graph.differentiating = &node;
    backward.inputs = recomputer.values(node.inputs, *node.scope);
    backward.outputs = recomputer.values(node.outputs, *node.scope);
    graph.forced_scope = node.scope;
    const Tensors parts = node.op->gradient(backward);
    for (int i = 0; i < static_cast<int>(parts.size()); ++i) {
      if (!parts[i] || !backward.wanted[i]) continue;
      const Tensor part = cast(parts[i], backward.type(i));
      add_into(gradients[node.inputs[i]], part);
    }
    graph.forced_scope = nullptr;
    graph.differentiating = nullptr;
  }
}

}  // namespace weft
