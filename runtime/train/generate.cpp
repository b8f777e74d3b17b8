#include "runtime/train/generate.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "kernels/random.h"
#include "runtime/job/graphs.h"
#include "runtime/ops/ops.h"

namespace weft {
namespace {

constexpr const char* kOffset = "weft.offset";

}  // namespace

int32_t sample(std::span<const float> logits, const Sampling& sampling, int64_t draw) {
  if (std::ranges::any_of(logits, [](float logit) { return std::isnan(logit); })) {
    fail("the model gives logits that are not numbers");
  }
  std::vector<int32_t> order(logits.size());
  std::iota(order.begin(), order.end(), 0);
  const int64_t all = std::ssize(order);
  const int64_t kept = sampling.temperature == 0 ? 1
                       : sampling.top_k == 0     ? all
                                                 : std::min(sampling.top_k, all);
  std::partial_sort(order.begin(), order.begin() + kept, order.end(), [&](int32_t a, int32_t b) {
    return logits[a] != logits[b] ? logits[a] > logits[b] : a < b;
  });
  if (kept == 1) return order[0];
  std::vector<double> cumulative(kept);
  double total = 0;
  for (int64_t i = 0; i < kept; ++i) {
    cumulative[i] = total += std::exp((logits[order[i]] - logits[order[0]]) / sampling.temperature);
  }
  const double point = total * kernels::random_uniform(sampling.seed, draw);
  return order[std::ranges::upper_bound(cumulative, point) - cumulative.begin()];
}

std::unique_ptr<Graph> generating_graph(const Job& job, const Target& target) {
  auto graph = new_graph(job, target, false);
  const Scope scope(*graph);
  graph->tracing.offset = input(scope, kOffset, {}, DType::i32);
  const Tensor token = input(scope, "tokens", {{"batch", 1}, {"position", 1}}, DType::i32);
  const Sizes sizes = job.sizes();
  graph->add_output("logits", predict_checked(scope, job.model(), token, sizes, token.shape(),
                                              sizes.count("vocab"))
                                  .logits);
  return graph;
}

void generate(Engine& engine, std::vector<int32_t> tokens, int64_t context,
              const Sampling& sampling, const std::function<bool(int32_t)>& take) {
  int64_t first = std::max<int64_t>(std::ssize(tokens) - context, 0);  // The token at position 0.
  for (int64_t next = first;; ++next) {
    if (next - first == context) next = first = next - context / 2;
    const Results results = engine.run(0, 0, [&](const Feed& feed, std::byte* out) {
      if (asks_for_step(feed)) return write_scalar(int32_t{0}, out);
      write_scalar(feed.name == kOffset ? static_cast<int32_t>(next - first) : tokens[next], out);
    });
    if (next + 1 < std::ssize(tokens)) continue;
    tokens.push_back(sample(results["logits"], sampling, next));
    if (!take(tokens.back())) return;
  }
}

}  // namespace weft
