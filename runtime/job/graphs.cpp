#include "runtime/job/graphs.h"

#include "runtime/compile/compile.h"
#include "runtime/ops/classifier.h"
#include "runtime/ops/formula.h"
#include "runtime/optimizers/update.h"

namespace weft {
namespace {

// Compiling takes about 2 kB and 20 microseconds for each.
constexpr int64_t kMostOps = 1'000'000;

std::unique_ptr<Graph> new_graph(const Job& job, const Target& target, bool training) {
  const Settings& settings = job.settings();
  return std::make_unique<Graph>(GraphOptions{training, settings.recompute, settings.compute_type(),
                                              settings.seed, keeps_whole_under(target)});
}

// One call of the model.
struct Forward {
  Forward(const Job& job, Graph& graph, int64_t examples) : scope(graph) {
    const Sizes sizes = job.sizes();
    labelled = {{"batch", examples}};
    Tensor x;
    if (job.reads_text()) {
      labelled.push_back({"position", graph.offset ? 1 : sizes.count("context")});
      x = input(scope, kTokens, labelled, DType::i32);
    } else {
      if (scope.training()) graph.real_examples = input(scope, kWeights, labelled);
      x = input(scope, kImages,
                labelled + Shape{sizes.dim("rows"), sizes.dim("cols"), sizes.dim("channels")});
    }
    prediction = job.model().predict(scope, x, sizes);
    const Shape& shape = prediction.logits.shape();
    const int64_t wanted = sizes.count(job.reads_text() ? "vocab" : "classes");
    if (shape.rank() == 0 || shape[shape.rank() - 1].size != wanted ||
        shape.without({shape[shape.rank() - 1]}) != labelled) {
      refuse("the model '{}' gives logits {}. They should be {} and then a dimension of size {}",
             job.model().name, to_string(shape), to_string(labelled), wanted);
    }
    classes = shape[shape.rank() - 1].name;
  }

  Tensor labels() const { return input(scope, kLabels, labelled, DType::i32); }
  Tensor losses() const { return softmax_cross_entropy(prediction.logits, labels(), classes); }
  Tensor weighted_sum(Tensor x, const Operand& scale = 1) const {
    return sum(input(scope, kWeights, labelled) * scale * x, labelled.names());
  }

  Scope scope;
  Shape labelled;
  Prediction prediction;
  std::string classes;
};

void for_each_micro_batch(const Job& job, Graph& graph,
                          const std::function<void(const Forward&, bool last)>& use) {
  const int64_t batch = job.settings().batch;
  const int64_t parts = job.settings().micro_batches;
  for (int64_t m = 0; m < parts; ++m) {
    graph.part = {{"batch", batch}, m * batch / parts};
    use(Forward(job, graph, (m + 1) * batch / parts - graph.part.first), m == parts - 1);
    if (const int64_t ops = std::ssize(graph.nodes()) * parts; m == 0 && ops > kMostOps) {
      refuse("a step would have {} ops, and the limit is {}. Use fewer --micro-batches or layers",
             format_count(ops), format_count(kMostOps));
    }
  }
}

Tensor plus(Tensor total, Tensor more) { return total ? total + more : more; }

}  // namespace

std::unique_ptr<Graph> training_graph(const Job& job, const Target& target) {
  auto graph = new_graph(job, target, true);
  Update update(*graph, target.rules);
  Tensor total;
  for_each_micro_batch(job, *graph, [&](const Forward& forward, bool last) {
    const Tensor scale = input(forward.scope, kLossScale, {});
    Tensor loss = forward.weighted_sum(forward.losses(), scale);
    total = plus(total, loss);
    if (forward.prediction.penalty)
      loss = loss + forward.weighted_sum(forward.prediction.penalty, scale);
    update.add_gradients(loss, last);
  });
  graph->add_output("loss", total);
  const Tensor norm =
      update.apply(input(Scope(*graph), kLearningRate, {}), job.settings().optimizer);
  if (norm) graph->add_output("gradient_norm", norm);
  return graph;
}

std::unique_ptr<Graph> testing_graph(const Job& job, const Target& target) {
  auto graph = new_graph(job, target, false);
  Tensor loss;
  Tensor correct;
  Tensors predicted;
  for_each_micro_batch(job, *graph, [&](const Forward& forward, bool /*last*/) {
    const Scored scored = score(forward.prediction.logits, forward.labels(), forward.classes);
    predicted.push_back(scored.predicted);
    loss = plus(loss, forward.weighted_sum(scored.losses));
    correct = plus(correct, forward.weighted_sum(equal(predicted.back(), forward.labels())));
    ++graph->pass;
  });
  graph->add_output("loss", loss);
  graph->add_output("correct", correct);
  if (!job.reads_text()) {
    graph->part.first = 0;
    graph->add_output("predicted",
                      predicted.size() == 1 ? predicted[0] : concat(predicted, "batch"));
    // Through an op that is split like the batch, so that no node reads another's examples.
    const Tensor labels = input(Scope(*graph), kLabels, {graph->part.whole}, DType::i32);
    graph->add_output("labels", shift(labels, "batch", 0));
  }
  return graph;
}

Programs training_programs(const Job& job, const Target& target) {
  Programs programs(target);
  programs.add(*training_graph(job, target));
  programs.add(*testing_graph(job, target));
  programs.complete(job.settings().seed);
  return programs;
}

std::unique_ptr<Graph> predicting_graph(const Job& job, const Target& target) {
  auto graph = new_graph(job, target, false);
  const Forward forward(job, *graph, job.settings().batch);
  graph->add_output("probabilities",
                    softmax(cast(forward.prediction.logits, DType::f32), forward.classes));
  return graph;
}

std::unique_ptr<Graph> generating_graph(const Job& job, const Target& target) {
  auto graph = new_graph(job, target, false);
  graph->offset = input(Scope(*graph), kOffset, {}, DType::i32);
  graph->add_output("logits", Forward(job, *graph, 1).prediction.logits);
  return graph;
}

}  // namespace weft
