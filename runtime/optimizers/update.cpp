#include "runtime/optimizers/update.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "runtime/graph/gradients.h"
#include "runtime/ops/formula.h"
#include "runtime/ops/sources.h"
#include "runtime/ops/view.h"

namespace weft {
namespace {

constexpr double kBeta1 = 0.9;
constexpr double kBeta2 = 0.999;
// The host works these out, since 1 - beta^step loses most of its digits in fp32.
constexpr const char* kFirstCorrection = "optimizer.first_correction";
constexpr const char* kSecondCorrection = "optimizer.second_correction";

Scope scope_of(Graph& graph, const Variable& variable) {
  std::string path = variable.name;
  std::ranges::replace(path, '.', '/');
  return Scope(graph, kOptimizerScope) / path;
}

// One parameter's part of the update.
struct Step {
  Scope scope;
  const Variable& variable;
  Tensor weight;
  Tensor gradient;
  Operand clip;  // The factor on the gradient.
  Tensor rate;
  double decay;
};

Scalar scaled(const Step& step, Scalar gradient, Scalar clip) {
  return step.clip.tensor ? gradient * clip : gradient;
}

void sgd(const Step& step, double momentum) {
  std::vector<Operand> operands = {step.weight, step.gradient, step.clip, step.rate};
  if (momentum != 0) operands.emplace_back(state(step.scope, "momentum", step.weight.shape()));
  const Tensors results = map_many("sgd", operands, [&](const Scalars& x) -> Scalars {
    Scalar direction = scaled(step, x[1], x[2]);
    if (step.decay != 0) direction = direction + step.decay * x[0];
    if (momentum == 0) return {x[0] - x[3] * direction};
    direction = momentum * x[4] + direction;
    return {x[0] - x[3] * direction, direction};
  });
  assign(step.weight, results[0]);
  if (momentum != 0) assign(operands[4].tensor, results[1]);
}

void adamw(const Step& step) {
  const Tensor first = state(step.scope, "mean", step.weight.shape());
  const Tensor second = state(step.scope, "variance", step.weight.shape());
  const Tensors results =
      map_many("adamw",
               {step.weight, step.gradient, step.clip, step.rate, first, second,
                input(step.scope, kFirstCorrection, {}), input(step.scope, kSecondCorrection, {})},
               [&](const Scalars& x) -> Scalars {
                 const Scalar g = scaled(step, x[1], x[2]);
                 const Scalar m = kBeta1 * x[4] + (1 - kBeta1) * g;
                 const Scalar v = kBeta2 * x[5] + (1 - kBeta2) * g * g;
                 const Scalar decayed = step.decay == 0 ? x[0] : x[0] * (1 - x[3] * step.decay);
                 return {decayed - x[3] * x[6] * m / (sqrt(v) * x[7] + 1e-8), m, v};
               });
  assign(step.weight, results[0]);
  assign(first, results[1]);
  assign(second, results[2]);
}

// The dimensions that make up each dimension of a variable in files.
std::vector<Names> file_dimensions(const Variable& variable) {
  std::vector<Names> groups;
  auto name = variable.storage.file_order.begin();
  for (const int64_t size : variable.storage.file_shape) {
    Names& group = groups.emplace_back();
    for (int64_t covered = 1;
         name != variable.storage.file_order.end() && (group.empty() || covered < size); ++name) {
      covered *= variable.shape[variable.shape.find(*name)].size;
      group.push_back(*name);
    }
  }
  return groups;
}

void adafactor(const Step& step) {
  constexpr double kTiny = std::numeric_limits<float>::epsilon();
  const Shape& shape = step.weight.shape();
  const Tensor weight = enter(step.scope, step.weight);
  const Tensor g = enter(step.scope, step.gradient) * step.clip;
  const Tensor count = step_input(step.scope);
  const auto average_squares = [&](const char* name, const Names& over) {
    const Tensor old = state(step.scope, name, shape.without(over));
    const Tensor next = old + (mean(square(g), over) - old) * pow(count, -0.8);
    assign(old, next);
    return next;
  };
  const auto rms = [&](Tensor x) { return sqrt(mean(square(x), shape.names())); };

  Tensor variance;
  if (const std::vector<Names> dims = file_dimensions(step.variable); dims.size() < 2) {
    variance = average_squares("variance", {});
  } else {
    const Names& rows = dims[dims.size() - 2];
    const Tensor by_row = average_squares("row_variance", dims.back());
    variance =
        by_row / maximum(mean(by_row, rows), kTiny) * average_squares("column_variance", rows);
  }
  const Tensor direction = g * rsqrt(maximum(variance, kTiny * kTiny));
  const Tensor length =
      maximum(rms(weight), 1e-3) * minimum(step.rate, rsqrt(count)) / maximum(rms(direction), 1);
  assign(step.weight, weight * (1 - step.rate * step.decay) - direction * length);
}

}  // namespace

void Update::add_gradients(Tensor loss, bool last) {
  Tensors reads;
  std::vector<int> variables;
  for (int v = 0; v < static_cast<int>(graph_.stored().size()); ++v) {
    const Tensor read = graph_.stored()[v].read;
    if (!read || graph_.producer(read.id()).pass != graph_.pass) continue;
    reads.push_back(read);
    variables.push_back(v);
  }
  std::map<int, Tensor> arrivals;
  backpropagate(loss, reads, [&](int i, Tensor gradient) {
    const int variable = variables[i];
    if (const auto earlier = sums_.extract(variable)) gradient = earlier.mapped() + gradient;
    if (last || is_split_like_batch(variable)) {
      arrivals[variable] = deliver_gradient(variable, gradient);
    } else {
      sums_[variable] = gradient;
    }
  });
  for (const auto& [variable, gradient] : sums_) {
    if (last) arrivals[variable] = deliver_gradient(variable, gradient);
  }
  graph_.phase = Phase::update;
  for (const auto& [variable, gradient] : arrivals) {
    Tensor& total = delivered_[variable];
    total = total ? total + gradient : gradient;
  }
  graph_.phase = Phase::forward;
  ++graph_.pass;
}

bool Update::is_split_like_batch(int variable) const {
  const Variable& stored = graph_.stored()[variable].variable;
  return (rules_.apply(stored.shape, stored.scope).used_axes() &
          rules_.apply({graph_.part.whole}, stored.scope).used_axes()) != 0;
}

Tensor Update::deliver_gradient(int variable, Tensor gradient) const {
  const Variable& stored = graph_.stored()[variable].variable;
  return deliver(scope_of(graph_, stored), stored.name + ".grad", gradient);
}

Tensor Update::apply(Tensor learning_rate, const Optimizer& optimizer) {
  if (delivered_.empty()) refuse("the loss depends on no parameter, so there is nothing to train");
  graph_.phase = Phase::update;
  Tensor norm;
  Operand clip = 1;
  if (optimizer.clip_norm > 0) {
    Tensors squares;
    for (const auto& [variable, g] : delivered_)
      squares.push_back(sum(square(g), g.shape().names()));
    norm = sqrt(add_all(squares));
    clip = minimum(optimizer.clip_norm / (norm + 1e-6), 1);
  }
  // Updates with the same formula follow each other, which lets them become one kernel.
  for (const bool decays : {true, false}) {
    for (const auto& [variable, gradient] : delivered_) {
      const Graph::Stored& stored = graph_.stored()[variable];
      if ((stored.variable.storage.decay && optimizer.weight_decay != 0) != decays) continue;
      const Scope scope = scope_of(graph_, stored.variable);
      const Step step{scope,
                      stored.variable,
                      stored.initial,
                      gradient,
                      clip,
                      enter(scope, learning_rate),
                      decays ? optimizer.weight_decay : 0};
      switch (optimizer.kind) {
        case Optimizer::Kind::sgd: sgd(step, optimizer.momentum); break;
        case Optimizer::Kind::adamw: adamw(step); break;
        case Optimizer::Kind::adafactor: adafactor(step); break;
      }
    }
  }
  return norm;
}

void minimize(Tensor loss, Tensor learning_rate, const Optimizer& optimizer) {
  Update update(loss.graph());
  update.add_gradients(loss, true);
  update.apply(learning_rate, optimizer);
}

std::optional<double> scalar_of_step(const std::string& name, int64_t step) {
  if (name == kFirstCorrection) return 1 / (1 - std::pow(kBeta1, step));
  if (name == kSecondCorrection) return 1 / std::sqrt(1 - std::pow(kBeta2, step));
  return std::nullopt;
}

}  // namespace weft
