// Softmax cross-entropy. With the classes split, only a few numbers for each label cross ranks.
#include <algorithm>
#include <cmath>

#include "runtime/ops/classifier.h"
#include "runtime/ops/classifier_bands.h"
#include "runtime/ops/view.h"

namespace weft {
namespace {

// A view of the loss. Its operands are the loss, the logits, their log_sum_exp, the labels and the
// range of classes, and then those of the head that made the logits, if there is one.
//
// Its gradient goes straight to the head's operands where it can. The op that finds it finds the
// losses too, and takes them over, so that the logits are never computed outside it.
class CrossEntropyOp final : public ViewOp {
 public:
  // The nodes from `first_node` up to this op's own are the plain form of the loss.
  CrossEntropyOp(int rank, std::optional<Head> head, size_t first_node, size_t own_node)
      : ViewOp("cross_entropy", rank),
        head_(std::move(head)),
        first_node_(first_node),
        own_node_(own_node) {}

  Tensors gradient(const Backward& backward) const override {
    const Tensors& in = backward.inputs;
    Graph& graph = in[0].graph();
    const Tensor loss(graph, graph.nodes()[own_node_].outputs[0]);
    if (!head_ || is_read_elsewhere(graph, *head_) || graph.depends_on(backward.gradient(), loss)) {
      return {{},
              map("cross_entropy_gradient", {in[1], in[2], in[3], in[4], backward.gradient()},
                  logit_gradient)};
    }
    std::vector<std::optional<DType>> types;
    for (int i = kPlainOperands; i < std::ssize(in); ++i) {
      types.push_back(backward.wanted[i] ? std::optional(backward.type(i)) : std::nullopt);
    }
    Trained trained = train_head(*head_, in[3], backward.gradient(), types);
    graph.redirect(loss, transpose(trained.losses, loss.shape().names()));
    trained.gradients.insert(trained.gradients.begin(), kPlainOperands, Tensor());
    return trained.gradients;
  }

 private:
  static constexpr int kPlainOperands = 5;

  // Whether the logits must be stored anyway.
  bool is_read_elsewhere(const Graph& graph, const Head& head) const {
    const auto is_step = [&](int id) { return std::ranges::count(head.steps, id) > 0; };
    for (size_t n = graph.tensor(head.steps.back()).node; n < graph.nodes().size(); ++n) {
      const GraphNode& node = graph.nodes()[n];
      const bool ours = (n >= first_node_ && n <= own_node_) || is_step(node.outputs[0]);
      if (!ours && std::ranges::any_of(node.inputs, is_step)) return true;
    }
    return std::ranges::any_of(graph.outputs(),
                               [&](const auto& output) { return is_step(output.second.id()); });
  }

  std::optional<Head> head_;
  size_t first_node_, own_node_;
};

}  // namespace

Tensor softmax_cross_entropy(Tensor logits, Tensor labels, const std::string& classes,
                             Where where) {
  const Check check{"softmax_cross_entropy", where};
  const Dim& dim = check.dim(logits.shape(), classes);
  check.same(logits.shape().without({classes}), labels.shape());
  Graph& graph = logits.graph();
  const size_t first_node = graph.nodes().size();
  const Tensor normalizer = log_sum_exp(logits, classes, where);
  const Tensor loss = normalizer - gather(logits, labels, classes, where);
  const Tensor indices = range(scope_beside(loss), dim, where);
  Tensors operands = {loss, logits, normalizer, labels, indices};
  const std::optional<Head> head = head_of(logits, classes);
  if (head) operands.insert(operands.end(), {head->x, head->weight});
  if (head && head->bias) operands.push_back(head->bias);
  const Tensor losses = add_op(
      std::make_shared<CrossEntropyOp>(loss.shape().rank(), head, first_node, graph.nodes().size()),
      operands, {loss.shape()}, check);
  return for_valid_labels(losses, labels, dim.size, where);
}

Tensor for_valid_labels(Tensor losses, Tensor labels, int64_t classes, Where where) {
  const auto factor = [&](const Scalars& v) {
    return select(v[0] < 0, 0, select(v[0] < static_cast<double>(classes), 1, NAN));
  };
  return losses * map("label_out_of_range", {Operand(labels, where)}, factor);
}

// Smoothing adds `amount` times the label's logit less the mean logit. Both are linear in a head's
// weight, so they can be had without the logits, which then are never stored.
Tensor smoothed_cross_entropy(Tensor logits, Tensor labels, const std::string& classes,
                              double amount, Where where) {
  const Tensor losses = softmax_cross_entropy(logits, labels, classes, where);
  if (amount == 0) return losses;
  const auto lead_of_label = [&](Tensor x) {
    return cast(gather(x, labels, classes, where), DType::f32) - mean(x, {classes});
  };
  Tensor lead;
  if (const std::optional<Head> head = head_of(logits, classes)) {
    lead =
        sum(lead_of_label(head->weight) * head->x, head->weight.shape().without({classes}).names());
    if (head->bias) lead = lead + lead_of_label(head->bias);
  } else {
    lead = lead_of_label(logits);
  }
  return losses + lead * (greater_equal(labels, 0) * amount);
}

}  // namespace weft
