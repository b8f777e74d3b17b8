// Fits a line to points in memory with a loop of its own, and reads the weights back:
//
//   mpirun -np 2 own_loop [LAYOUT]
#include <weft/weft.h>

#include <cmath>
#include <cstdio>

using namespace weft;

int main(int argc, char** argv) try {
  const Dim batch{"batch", 32};
  const Dim features{"features", 3};
  std::vector<float> xs;
  std::vector<float> ys;
  for (int i = 0; i < batch.size; ++i) {
    const float a = std::sin(1.0F * i), b = std::cos(2.0F * i), c = std::sin(5.0F * i);
    xs.insert(xs.end(), {a, b, c});
    ys.push_back(2 * a - 3 * b + 0.5F * c + 1);
  }

  Session session({.layout = argc > 1 ? argv[1] : ""});
  const Routine step = session.define_training([&](const Scope& scope) {
    const Tensor x = input(scope, "x", {batch, features});
    const Tensor predicted = linear(scope / "line", x, {.in = {features}});
    const Tensor loss = mean(square(predicted - input(scope, "y", {batch})), {batch});
    minimize(loss, input(scope, "rate", {}), {.kind = Optimizer::Kind::sgd, .momentum = 0.5});
    return Outputs{{"loss", loss}};
  });

  for (int i = 1; i <= 100; ++i) {
    const float loss = session.run(step, {{"x", xs}, {"y", ys}, {"rate", 0.2F}}).at("loss")[0];
    if (session.rank() == 0 && (i == 1 || i % 25 == 0)) std::printf("step %d: loss %g\n", i, loss);
  }
  const std::vector<float> w = session.read("line.weight");
  const float bias = session.read("line.bias")[0];
  if (session.rank() == 0)
    std::printf("y = %.3f a %+.3f b %+.3f c %+.3f\n", w[0], w[1], w[2], bias);
  return 0;
} catch (const Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
