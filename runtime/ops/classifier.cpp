#include "runtime/ops/classifier.h"

#include <algorithm>
#include <utility>

#include "runtime/ops/classifier_bands.h"
#include "runtime/ops/ops.h"

namespace weft {
namespace {

class ClassifierOp final : public Op {
 public:
  ClassifierOp(const Shape& dims, Classifying how)
      : Op("classifier", {dims}), how_(std::move(how)) {
    differentiable = false;
  }
  void lower(Lowering& lowering) const override { lower_in_bands(lowering, how_); }

 private:
  Classifying how_;
};

bool is_op(const GraphNode& node, std::string_view name) {
  return node.op->role != Op::Role::state && node.op->role != Op::Role::input &&
         node.op->name == name;
}

// The producer of `id`, past the ops that change neither its values nor its dimensions' names.
const GraphNode& trace_back(const Graph& graph, int id, std::vector<int>& steps) {
  for (;;) {
    steps.push_back(id);
    const GraphNode& node = graph.producer(id);
    const bool widens = is_op(node, "cast") && graph.tensor(id).type == DType::f32;
    if (!widens && !is_op(node, "enter") && !is_op(node, "transpose")) return node;
    id = node.inputs[0];
  }
}

Shape rows_of(const Head& head) { return head.x.shape().without(head.weight.shape().names()); }
Shape width_of(const Head& head) { return head.weight.shape().without({head.classes}); }

// Whether the product is x[rows, width] times a weight with the classes first or last.
bool is_plain_product(const Head& head) {
  const Shape& weight = head.weight.shape();
  const int classes = weight.find(head.classes);
  return !head.x.shape().has(head.classes) && rows_of(head).rank() > 0 &&
         (classes == 0 || classes == weight.rank() - 1) &&
         width_of(head).without(head.x.shape().names()).rank() == 0;
}

// Runs `action` with new nodes going into the scope of the head's product, whose rules thus hold.
template <class Action>
auto in_scope_of(const Head& head, Action action) {
  Graph& graph = head.x.graph();
  const ScopeInfo* outer =
      std::exchange(graph.forced_scope, graph.producer(head.steps.back()).scope);
  auto result = action(graph);
  graph.forced_scope = outer;
  return result;
}

Tensors add_classifier(const Head& head, Classifying how, Tensors operands,
                       const std::vector<TensorType>& results) {
  how.rows = rows_of(head).names();
  how.width = width_of(head).names();
  how.classes = head.classes;
  how.has_bias = bool{head.bias};
  operands.insert(operands.begin(), {head.x, head.weight});
  if (head.bias) operands.push_back(head.bias);
  const auto op = std::make_shared<ClassifierOp>(rows_of(head) + head.weight.shape(), how);
  return in_scope_of(head,
                     [&](Graph& graph) { return graph.add(op, operands, results, {op->name}); });
}

}  // namespace

std::optional<Head> head_of(Tensor logits, const std::string& classes) {
  Graph& graph = logits.graph();
  Head head{.classes = classes};
  const GraphNode* node = &trace_back(graph, logits.id(), head.steps);
  if (is_op(*node, "add") && node->inputs.size() == 2) {
    const size_t bias = graph.tensor(node->inputs[0]).shape.rank() == 1 ? 0 : 1;
    head.bias = {graph, node->inputs[bias]};
    node = &trace_back(graph, node->inputs[1 - bias], head.steps);
  }
  if (!is_op(*node, "einsum")) return std::nullopt;
  const size_t weight = graph.tensor(node->inputs[0]).shape.has(classes) ? 0 : 1;
  head.weight = {graph, node->inputs[weight]};
  head.x = {graph, node->inputs[1 - weight]};
  const Shape& product = graph.tensor(head.steps.back()).shape;
  const bool suits = product.has(classes) && is_plain_product(head) &&
                     product.without({classes}).rank() == rows_of(head).rank() &&
                     (!head.bias || (head.bias.shape().names() == Names{classes} &&
                                     head.bias.type() == head.x.type()));
  if (!suits) return std::nullopt;
  const bool whole = in_scope_of(head, [&](Graph& in) {
    return in.can_fuse({head.x}, rows_of(head) + head.weight.shape(), width_of(head).names());
  });
  return whole ? std::optional(head) : std::nullopt;
}

Trained train_head(const Head& head, Tensor labels, Tensor weights,
                   const std::vector<std::optional<DType>>& types) {
  const Shape shapes[] = {
      rows_of(head) + width_of(head), head.weight.shape(), {head.weight.dim(head.classes)}};
  Classifying how{.trains = true};
  std::vector<TensorType> results = {{rows_of(head)}};
  for (size_t i = 0; i < types.size(); ++i) {
    if (!types[i]) continue;
    how.gradients[i] = static_cast<int>(results.size());
    results.push_back({shapes[i], *types[i]});
  }
  const Tensors outputs = add_classifier(head, how, {labels, cast(weights, DType::f32)}, results);
  Trained trained{outputs[0]};
  for (size_t i = 0; i < types.size(); ++i) {
    trained.gradients.push_back(types[i] ? outputs[how.gradients[i]] : Tensor());
  }
  return trained;
}

Scored score(Tensor logits, Tensor labels, const std::string& classes, Where where) {
  // Built in any case, since it checks the operands.
  const Tensor losses = softmax_cross_entropy(logits, labels, classes, where);
  const std::optional<Head> head = head_of(logits, classes);
  if (!head) return {losses, argmax(logits, classes)};
  const Tensors outputs = add_classifier(*head, {}, {labels}, {{rows_of(*head)}, {rows_of(*head)}});
  const Names order = losses.shape().names();
  return {for_valid_labels(transpose(outputs[0], order), labels, logits.dim(classes).size, where),
          transpose(cast(outputs[1], DType::i32), order)};
}

}  // namespace weft
