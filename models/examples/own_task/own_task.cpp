// A regression with its own data set, loss, metric and optimizer, and all of weft's commands:
//
//   own_task train --out runs/waves
//   own_task train --mesh data:2,model:2 --layout batch:data,hidden:model --micro-batches 2
//   own_task predict --from runs/waves --test-limit 5
#include <weft/task.h>

#include <cmath>
#include <random>

using namespace weft;

namespace {

// Points in a cube, and the height of a few waves over each. A real one would read request.path.
class Waves final : public Dataset {
 public:
  DataInfo info() const override {
    return {.train_examples = 10'000, .test_examples = 1'000, .format = "generated waves"};
  }

  // An example depends on its number alone, so it is the same on any mesh and after a resume.
  void read(Split split, int64_t index, int64_t /*epoch*/, const Example& example) const override {
    std::mt19937_64 random(2 * index + (split == Split::test ? 1 : 0));
    float& height = example.floats("height")[0];
    float frequency = 1;
    for (float& x : example.floats("point")) {
      x = static_cast<float>(random() % 2001) / 1000 - 1;
      height += std::sin(frequency * x) / frequency;
      frequency += 1;
    }
  }
};

Fields fields(const Sizes& sizes) { return {{"point", {sizes.dim("features")}}, {"height", {}}}; }

Tensor network(const Scope& scope, Tensor point, const Sizes& sizes) {
  const Dim embed = sizes.dim("embed");
  const Dim hidden = sizes.dim("hidden");
  Tensor x = linear(scope / "stem", point, {.in = {sizes.dim("features")}, .out = {embed}});
  for (int64_t layer = 0; layer < sizes.count("layers"); ++layer) {
    const Scope block = scope / "blocks" / layer;
    const Tensor inner = gelu(linear(block / "up", x, {.in = {embed}, .out = {hidden}}));
    log_tensor(block, "inner", inner);
    x = x + linear(block / "down", inner, {.in = {hidden}, .out = {embed}});
  }
  return linear(scope / "head", x, {.in = {embed}});
}

// Huber's loss, for each example. weft takes the mean over all ranks and micro-batches.
Loss huber(const Scope& scope, const Batch& batch, const Model& /*model*/, const Sizes& sizes) {
  const Tensor height = network(scope, batch["point"], sizes);
  const Tensor error = abs(height - batch["height"]);
  return {.each = where(less(error, 1), square(error) / 2, error - 0.5),
          .metrics = {{"absolute_error", error}},
          .predictions = {{"height", height}}};
}

// RMSprop with Adam's correction of its first steps. Its state is sharded and saved like any other.
Tensor rmsprop(const ParameterUpdate& update) {
  const Tensor before = state(update.scope, "square", update.weight.shape());
  const Tensor average = 0.99 * before + 0.01 * square(update.gradient);
  assign(before, average);
  const Tensor size = sqrt(average / (1 - pow(0.99, update.step))) + 1e-6;
  return update.weight -
         update.rate * (update.gradient / size + update.weight_decay * update.weight);
}

}  // namespace

int main(int argc, char** argv) {
  const Model model{.name = "waves",
                    .summary = "a small residual network",
                    .sizes = {{"features", 4}, {"embed", 32}, {"hidden", 64}, {"layers", 2}},
                    .options = {{"optimizer", "rmsprop"}, {"lr", "0.002"}, {"epochs", "10"}}};
  const Task task{.name = "regress",
                  .summary = "the height of waves over a point",
                  .fields = fields,
                  .open = [](const DataRequest&) { return std::make_unique<Waves>(); },
                  .loss = huber};
  return run_command(argc, argv, {model}, {task}, {{"rmsprop", rmsprop}});
}
