// Softmax cross-entropy. With the classes split, only a few numbers for each label cross ranks.
#include "runtime/ops/formula.h"
#include "runtime/ops/view.h"

namespace weft {
namespace {

// A view of the loss, whose gradient goes straight to the logits in one pass over them.
// Its operands: loss, logits, their log_sum_exp, labels, and the range of classes.
class CrossEntropyOp final : public ViewOp {
 public:
  explicit CrossEntropyOp(int rank) : ViewOp("cross_entropy", rank) {}

  Tensors gradient(const Backward& backward) const override {
    const Tensors& in = backward.inputs;
    return {{},
            map("cross_entropy_gradient", {in[1], in[2], in[3], in[4], backward.gradient()},
                [](const Scalars& v) { return (exp(v[0] - v[1]) - equals(v[2], v[3])) * v[4]; })};
  }
};

}  // namespace

Tensor softmax_cross_entropy(Tensor logits, Tensor labels, const std::string& classes,
                             Where where) {
  const Check check{"softmax_cross_entropy", where};
  const Dim& dim = check.dim(logits.shape(), classes);
  check.same(logits.shape().without({classes}), labels.shape());
  Graph& graph = logits.graph();
  const Tensor normalizer = log_sum_exp(logits, classes, where);
  const Tensor loss = normalizer - gather(logits, labels, classes, where);
  const Tensor indices = range(Scope(graph, graph.producer(loss.id()).scope->path), dim, where);
  return add_op(std::make_shared<CrossEntropyOp>(loss.shape().rank()),
                {loss, logits, normalizer, labels, indices}, {loss.shape()}, check);
}

}  // namespace weft
