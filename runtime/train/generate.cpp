#include "runtime/train/generate.h"

#include <algorithm>
#include <cmath>

#include "runtime/data/optional_key.h"
#include "runtime/job/graphs.h"
#include "runtime/ops/ops.h"

namespace weft {
namespace {

constexpr const char* kOffset = "weft.offset";
constexpr const char* kSource = "weft.source";

void clear_caches(Engine& engine) {
  for (const StoredTensor& tensor : engine.programs().stored_tensors()) {
    if (!tensor.name.ends_with("key_cache") && !tensor.name.ends_with("value_cache")) continue;
    const std::vector<std::byte> zeros(volume(tensor.box) * size_of(tensor.type));
    if (!zeros.empty()) engine.device().write_state(tensor.offset, zeros);
  }
}

}  // namespace

Generator::Generator(const Job& job, std::vector<int32_t> prompt, int64_t most_new_tokens,
                     int64_t rows)
    : rows_(rows, prompt),
      context_(job.sizes().count("context")),
      end_(length() + most_new_tokens),
      readings_(1) {
  if (job.model().objective == Objective::text_to_text) {
    const Sizes sizes = job.sizes();
    const int64_t start = count_if_any(sizes, "start_token");
    source_ = std::move(prompt);
    rows_.assign(rows, {static_cast<int32_t>(start)});
    context_ = end_ = most_new_tokens + 1;
    // A pipeline puts each weight where the first program needs it, and only this one needs all.
    readings_.insert(readings_.begin(), {.with_source = true});
  } else if (job.model().reads_prompt_at_once) {
    const int64_t before_last = std::min(length(), context_) - 1;
    if (before_last > 1) readings_.push_back({before_last});
    if (end_ - 1 > context_ && context_ / 2 > 1) readings_.push_back({context_ / 2});
  }
}

void Generator::add_reading(const Job& job, Reading reading, Programs& programs) const {
  const auto graph = new_graph(job, programs.target(), false);
  const Scope scope(*graph);
  graph->tracing.offset = input(scope, kOffset, {}, DType::i32);
  graph->tracing.most_tokens = end_;
  graph->tracing.reads_source = reading.with_source;
  const Shape shape = {{"batch", std::ssize(rows_)}, {"position", reading.tokens}};
  const Tensor tokens = input(scope, "tokens", shape, DType::i32);
  const Model& model = job.model();
  std::map<std::string, double> sizes = job.sizes().values();
  Prediction prediction;
  if (source_.empty()) {
    prediction = model.predict(scope, tokens, Sizes(sizes));
  } else {
    const Shape one = {{"batch", 1}};
    const Model::Text source{
        input(scope, kSource, one + Shape{{"position", std::ssize(source_)}}, DType::i32),
        cast(constant(scope, one, static_cast<float>(source_.size())), DType::i32)};
    sizes["target_context"] = static_cast<double>(end_);
    prediction = model.predict_target(scope, source, tokens, Sizes(sizes));
  }
  const Tensor logits = checked(prediction, model, shape, job.sizes().count("vocab")).logits;
  if (reading.tokens == 1) graph->add_output("logits", logits);
  programs.add(*graph);
}

// Whatever the model keeps for each row, such as its keys and values, goes with the row.
void Generator::add_reordering(const Job& job, Programs& programs) const {
  const auto graph = new_graph(job, programs.target(), false);
  const Dim batch{"batch", std::ssize(rows_)};
  const Tensor parents = input(Scope(*graph), "parents", {batch}, DType::i32);
  for (const StateLayout::Entry& entry : programs.state().entries()) {
    const Variable& kept = entry.variable;
    if (kept.trainable || std::ranges::count(kept.shape, batch) == 0) continue;
    const std::string name = kept.name.substr(kept.scope.empty() ? 0 : kept.scope.size() + 1);
    const Tensor rows = state(Scope(*graph, kept.scope), name, kept.shape, kept.storage.init);
    assign(rows, gather(rename(rows, batch, "weft.parent"), parents, "weft.parent"));
  }
  programs.add(*graph);
}

Programs Generator::compile(const Job& laid_out, const Target& target) const {
  Programs programs(target);
  for (const Reading reading : readings_) add_reading(laid_out, reading, programs);
  if (rows_.size() > 1) add_reordering(laid_out, programs);
  programs.complete(laid_out.settings().seed);
  return programs;
}

// Runs a program on the tokens from `first` on, which stand at the position `offset`.
Results Generator::feed(Engine& engine, Reading reading, int64_t first, int64_t offset) const {
  std::vector<int32_t> tokens;
  for (const std::vector<int32_t>& row : rows_)
    tokens.insert(tokens.end(), row.begin() + first, row.begin() + first + reading.tokens);
  const auto program = static_cast<int>(std::ranges::find(readings_, reading) - readings_.begin());
  return engine.run(program, 0, [&](const Feed& wanted, std::byte* out) {
    if (asks_for_step(wanted)) return write_scalar(int32_t{0}, out);
    if (wanted.name == kOffset) return write_scalar(static_cast<int32_t>(offset), out);
    copy_box((wanted.name == kSource ? source_ : tokens).data(), whole_box(wanted.shape),
             wanted.box, out);
  });
}

// Reads the tokens from `first` on, all but the last.
void Generator::fill_cache(Engine& engine, int64_t first) const {
  const Reading all{length() - 1 - first};
  if (std::ranges::count(readings_, all) > 0) {
    feed(engine, all, first, 0);
    return;
  }
  for (int64_t i = 0; i < all.tokens; ++i) feed(engine, {}, first + i, i);
}

void Generator::reorder(Engine& engine, const std::vector<int32_t>& parents) {
  const std::vector<std::vector<int32_t>> former = rows_;
  for (size_t row = 0; row < rows_.size(); ++row) rows_[row] = former[parents[row]];
  if (rows_ == former) return;
  engine.run(static_cast<int>(readings_.size()), 0, [&](const Feed& wanted, std::byte* out) {
    copy_box(parents.data(), whole_box(wanted.shape), wanted.box, out);
  });
}

void Generator::run(Engine& engine, const Choose& choose) {
  int64_t first = std::max<int64_t>(length() - context_, 0);  // The token at position 0.
  fill_cache(engine, first);
  while (length() < end_) {
    const int64_t last = length() - 1;
    if (last - first == context_) {
      first = last - context_ / 2;
      clear_caches(engine);
      fill_cache(engine, first);
    }
    const Reading reading{.with_source = last == 0 && !source_.empty()};
    const Results results = feed(engine, reading, last, last - first);
    const std::span<const float> logits = results["logits"];
    if (std::ranges::any_of(logits, [](float logit) { return std::isnan(logit); }))
      fail("the model gives logits that are not numbers");
    const NextTokens next = choose(logits, last);
    if (next.tokens.empty()) return;
    if (!next.parents.empty()) reorder(engine, next.parents);
    for (size_t row = 0; row < rows_.size(); ++row) rows_[row].push_back(next.tokens[row]);
  }
}

}  // namespace weft
