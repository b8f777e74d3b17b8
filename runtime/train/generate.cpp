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

void clear_caches(Engine& engine) {
  for (const StoredTensor& tensor : engine.programs().stored_tensors()) {
    if (!tensor.name.ends_with("key_cache") && !tensor.name.ends_with("value_cache")) continue;
    const std::vector<std::byte> zeros(volume(tensor.box) * size_of(tensor.type));
    if (!zeros.empty()) engine.device().write_state(tensor.offset, zeros);
  }
}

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
  total = *std::ranges::lower_bound(cumulative, total * sampling.top_p);
  const double point = total * kernels::random_uniform(sampling.seed, draw);
  return order[std::ranges::upper_bound(cumulative, point) - cumulative.begin()];
}

Generator::Generator(const Job& job, std::vector<int32_t> prompt, int64_t most_new_tokens)
    : tokens_(std::move(prompt)),
      context_(job.sizes().count("context")),
      end_(std::ssize(tokens_) + most_new_tokens) {
  if (!job.model().reads_prompt_at_once) return;
  const int64_t before_last = std::min(std::ssize(tokens_), context_) - 1;
  if (before_last > 1) lengths_.push_back(before_last);
  if (end_ - 1 > context_ && context_ / 2 > 1) lengths_.push_back(context_ / 2);
}

Programs Generator::compile(const Job& laid_out, const Target& target) const {
  Programs programs(target);
  const Sizes sizes = laid_out.sizes();
  for (const int64_t length : lengths_) {
    const auto graph = new_graph(laid_out, target, false);
    const Scope scope(*graph);
    graph->tracing.offset = input(scope, kOffset, {}, DType::i32);
    graph->tracing.most_tokens = end_;
    const Tensor tokens = input(scope, "tokens", {{"batch", 1}, {"position", length}}, DType::i32);
    const Prediction prediction = predict_checked(scope, laid_out.model(), tokens, sizes,
                                                  tokens.shape(), sizes.count("vocab"));
    if (length == 1) graph->add_output("logits", prediction.logits);
    programs.add(*graph);
  }
  programs.complete(laid_out.settings().seed);
  return programs;
}

// Runs a program on the tokens from `first` on, which stand at the position `offset`.
Results Generator::feed(Engine& engine, int program, int64_t first, int64_t offset) const {
  return engine.run(program, 0, [&](const Feed& wanted, std::byte* out) {
    if (asks_for_step(wanted)) return write_scalar(int32_t{0}, out);
    if (wanted.name == kOffset) return write_scalar(static_cast<int32_t>(offset), out);
    copy_box(&tokens_[first], whole_box(wanted.shape), wanted.box, out);
  });
}

// Reads the tokens from `first` on, all but the last.
void Generator::fill_cache(Engine& engine, int64_t first) const {
  const int64_t count = std::ssize(tokens_) - 1 - first;
  if (const auto found = std::ranges::find(lengths_, count); found != lengths_.end()) {
    feed(engine, static_cast<int>(found - lengths_.begin()), first, 0);
    return;
  }
  for (int64_t i = 0; i < count; ++i) feed(engine, 0, first + i, i);
}

void Generator::run(Engine& engine, const Sampling& sampling,
                    const std::function<bool(int32_t)>& take) {
  int64_t first = std::max<int64_t>(std::ssize(tokens_) - context_, 0);  // The token at position 0.
  fill_cache(engine, first);
  while (std::ssize(tokens_) < end_) {
    const int64_t last = std::ssize(tokens_) - 1;
    if (last - first == context_) {
      first = last - context_ / 2;
      clear_caches(engine);
      fill_cache(engine, first);
    }
    tokens_.push_back(sample(feed(engine, 0, last, last - first)["logits"], sampling, last));
    if (!take(tokens_.back())) return;
  }
}

}  // namespace weft
