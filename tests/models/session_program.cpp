// session_program LAYOUT FOLDER STEPS, for session_test.cpp. It goes on from FOLDER's checkpoint up
// to that step, with each rank making only its own part of the input, and prints the losses.
#include <weft/weft.h>

#include <cmath>
#include <cstdio>

using namespace weft;

// Programs have types of these names, and <weft/weft.h> must leave them free.
struct Batch {
  std::vector<float> values;
};
struct Dataset {
  Batch at(const InputPart& part, int64_t step) const {
    Batch batch;
    for (int64_t row = part.begin[0]; row < part.begin[0] + part.sizes[0]; ++row) {
      for (int64_t col = part.begin[1]; col < part.begin[1] + part.sizes[1]; ++col)
        batch.values.push_back(std::sin(static_cast<float>(step + 3 * row + 7 * col)));
    }
    return batch;
  }
};

int main(int /*argc*/, char** argv) try {
  const std::string folder = argv[2];
  const Dim batch{"batch", 7}, in{"in", 5}, out{"out", 4};
  Session session({.layout = argv[1], .device = "cpu"});
  const Routine step = session.define_training([&](const Scope& scope) {
    const Tensor y =
        linear(scope / "layers" / 0, input(scope, "x", {batch, in}), {.in = {in}, .out = {out}});
    const Tensor loss = mean(square(dropout(scope, y, 0.25F) - 1), {batch, out});
    minimize(loss, constant(scope, {}, 0.05F), {.kind = Optimizer::Kind::muon, .momentum = 0.9});
    return Outputs{{"loss", loss}};
  });
  if (session.restore(folder) != (session.steps() > 0)) return 1;
  const InputPart part = session.part_of(step, "x");
  while (session.steps() < std::stoi(argv[3])) {
    const Batch mine = Dataset().at(part, session.steps());
    const float loss = session.run_parts(step, {{"x", mine.values}}).at("loss")[0];
    if (session.rank() == 0) std::printf("%.9g\n", loss);
  }
  session.save(folder);
  session.save_weights(folder + "/model.safetensors");
  return 0;
} catch (const Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
