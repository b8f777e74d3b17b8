// Runs every op case and its gradient on random sizes, meshes and layouts, and compares with the
// plain form on one CPU rank, which in turn is compared with finite differences. In bf16, the
// plain form has the same operands but works in fp32.
//
//   ops_ranks cpu|cuda|cpu-bf16|cuda-bf16 FIRST_SEED SEEDS [CASE]
#include <cmath>
#include <map>

#include "runtime/device/cpu/cpu_device.h"
#include "runtime/device/discovery.h"
#include "runtime/engine/engine.h"
#include "runtime/ops/backpropagate.h"
#include "tests/runtime/ops/cases.h"

namespace weft::test {
namespace {

using Values = std::map<std::string, std::vector<float>>;

class Trial {
 public:
  Trial(Cluster& cluster, const OpCase& op, unsigned seed, bool bf16)
      : cluster_(cluster), op_(op), seed_(seed), bf16_(bf16) {}

  // The outputs, for each of `nudges`.
  std::vector<Values> run(Device& device, const Target& target,
                          const std::vector<float>& nudges) const {
    Graph graph({.training = true,
                 .compute_type = bf16_ && target.optimize ? DType::bf16 : DType::f32,
                 .seed = seed_,
                 .fusing_rules = fusing_rules_of(target)});
    build(graph);
    Programs programs(target);
    programs.add(graph);
    programs.complete(seed_);
    Engine engine(cluster_, device, std::move(programs));
    std::vector<Values> runs;
    for (const float nudge : nudges) {
      const Results results =
          engine.run(0, 1, [&](const Feed&, std::byte* out) { write_scalar(nudge, out); });
      Values& values = runs.emplace_back();
      for (const Fetch& fetch : *results.fetches)
        values[fetch.name].assign(results[fetch.name].begin(), results[fetch.name].end());
    }
    return runs;
  }

  // Other rules for each operand than for the op, so that every kind of move comes up.
  Rules random_rules() const {
    std::mt19937 random(seed_ * 7919 + static_cast<unsigned>(op_.name.size()));
    Shape axes;
    for (int left = cluster_.size(); left > 1 || axes.rank() == 0;) {
      int size = 1 + static_cast<int>(random() % left);
      while (left % size != 0 || (size == 1 && left > 1)) ++size;
      axes.push_back({std::string(1, static_cast<char>('x' + axes.rank())), size});
      left /= size;
    }
    Graph graph({.training = true});
    build(graph);
    const Names dims = graph.dimension_names();
    std::vector<Rule> rules;
    for (int i = 0; i < 4 * axes.rank() + 2; ++i) {
      const size_t scope = random() % (graph.stored().size() + 3);
      const bool of_operand = scope < graph.stored().size();
      rules.push_back({of_operand          ? graph.stored()[scope].variable.scope
                       : random() % 2 == 0 ? "op"
                                           : "",
                       dims[random() % dims.size()], static_cast<int>(random() % axes.rank())});
    }
    return Rules(Mesh(axes), rules);
  }

 private:
  void build(Graph& graph) const {
    const Scope scope(graph);
    Draw draw(scope, seed_, input(scope, "nudge", {}), bf16_);
    for (Dim* dim : {&draw.a, &draw.b, &draw.c, &draw.d}) dim->size = draw.number(1, 7);
    const Tensor y = cast(op_.build(draw), DType::f32);
    const Tensor weight = random_uniform(scope / "weight", y.shape()) + 0.5;
    graph.add_output("y", y);
    graph.add_output("weight", weight);
    const Tensor loss = sum(y * weight, y.shape().names());
    graph.begin_pass(Phase::backward);
    backpropagate(loss, draw.parameters, [&](int i, Tensor gradient) {
      graph.add_output(fmt::format("gradient {}", i),
                       transpose(gradient, draw.parameters[i].shape().names()));
      graph.add_output(fmt::format("direction {}", i), draw.directions[i]);
    });
  }

  Cluster& cluster_;
  const OpCase& op_;
  unsigned seed_;
  bool bf16_;
};

std::string compare(const Values& expected, const Values& actual, bool bf16) {
  // bf16 has 8 bits, and a result is rounded a few times.
  const float tolerance = bf16 ? 4.0F / 256 : 2e-5F;
  for (const auto& [name, values] : expected) {
    float scale = 1;
    for (const float value : values) scale = std::max(scale, std::abs(value));
    const bool exact = name == "weight" || name.starts_with("direction");
    for (size_t i = 0; i < values.size(); ++i) {
      const float got = actual.at(name).at(i);
      if (!(std::abs(got - values[i]) <= (exact ? 0 : tolerance * scale)))
        return fmt::format("{}[{}] is {}, not {}", name, i, got, values[i]);
    }
  }
  return "";
}

// A kink within a nudge spoils the difference on one side, and so one of three must agree.
std::string check_gradient(const std::vector<Values>& runs, float nudge) {
  const auto loss = [](const Values& values) {
    double total = 0;
    for (size_t i = 0; i < values.at("y").size(); ++i)
      total += double{values.at("y")[i]} * values.at("weight")[i];
    return total;
  };
  double slope = 0;
  double squares = 0;
  for (const auto& [name, gradient] : runs[0]) {
    for (size_t i = 0; name.starts_with("gradient") && i < gradient.size(); ++i) {
      const double term = double{gradient[i]} * runs[0].at("direction" + name.substr(8))[i];
      slope += term;
      squares += term * term;
    }
  }
  const double up = (loss(runs[1]) - loss(runs[0])) / nudge;
  const double down = (loss(runs[0]) - loss(runs[2])) / nudge;
  for (const double difference : {(up + down) / 2, up, down}) {
    if (std::abs(difference - slope) <= 0.02 * std::sqrt(squares) + 0.01) return "";
  }
  return fmt::format("the gradient gives a slope of {}, and differences give {} and {}", slope,
                     down, up);
}

int run(Cluster& cluster, const Names& args) {
  constexpr float kNudge = 1.0F / 2048;
  const auto device =
      open_device(cluster, args.at(1).starts_with("cuda") ? DeviceChoice::cuda : DeviceChoice::cpu,
                  1)
          .device;
  const auto plain = make_cpu_device(cluster, 1);
  const bool bf16 = args[1].ends_with("-bf16");
  int passed = 0;
  int failed = 0;
  unsigned case_number = 0;
  for (const OpCase& op : op_cases()) {
    ++case_number;
    if (bf16 && !op.in_bf16) continue;
    for (int i = 0; i < std::stoi(args.at(3)) && (args.size() < 5 ? !op.slow : args[4] == op.name);
         ++i) {
      const unsigned seed = 1000 * (std::stoi(args.at(2)) + i) + case_number;
      const Trial trial(cluster, op, seed, bf16);
      const Rules rules = trial.random_rules();
      const std::vector<Values> expected =
          trial.run(*plain, {.rules = Rules(), .optimize = false}, {0, kNudge, -kNudge});
      // The second run of a GPU program is a replay of the first.
      const std::vector<Values> actual =
          trial.run(*device, {rules, cluster.rank(), device->backend()}, {0, kNudge});
      std::string problem =
          compare(expected[0], actual[0], bf16) + compare(expected[1], actual[1], bf16);
      if (op.differentiable && !bf16 && cluster.rank() == 0)
        problem += check_gradient(expected, kNudge);
      if (!problem.empty()) {
        fmt::print("{}, seed {}, rank {} of {} under {}: {}\n", op.name, seed / 1000,
                   cluster.rank(), to_string(rules.mesh()), to_string(rules), problem);
      }
      ++(cluster.any(!problem.empty()) ? failed : passed);
    }
  }
  if (cluster.rank() == 0) fmt::print("{} trials agree, {} differ\n", passed, failed);
  return failed == 0 && passed > 0 ? 0 : 1;
}

}  // namespace
}  // namespace weft::test

int main(int argc, char** argv) {
  weft::Cluster cluster;
  try {
    return weft::test::run(cluster, {argv, argv + argc});
  } catch (const std::exception& error) {
    return cluster.report(error);
  }
}
