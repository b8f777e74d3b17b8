#include "runtime/train/batches.h"

#include <cstring>

#include "runtime/train/graphs.h"

namespace weft {

std::vector<Range> rows_needed(const Compiled& compiled) {
  std::vector<Range> rows;
  for (const Feed& feed : compiled.feeds) {
    if (feed.shape.rank() > 0 && volume(feed.box) > 0) rows.push_back(feed.box[0]);
  }
  return rows;
}

void feed_batch(const Batch& batch, const Feed& feed, std::byte* out) {
  if (feed.name != kImages && feed.name != kTokens && feed.name != kLabels &&
      feed.name != kWeights) {
    refuse("the model asks for an input '{}', which only a program with its own loop can give",
           feed.name);
  }
  const Range rows = feed.box[0];
  Box held = whole_box(feed.shape);
  held[0] = rows;
  const void* values = feed.name == kImages   ? static_cast<const void*>(batch.pixels(rows).data())
                       : feed.name == kTokens ? static_cast<const void*>(batch.tokens(rows).data())
                       : feed.name == kLabels ? static_cast<const void*>(batch.labels(rows).data())
                                              : batch.weights(rows).data();
  copy_box(values, held, feed.box, out);
}

TestResult run_test(Engine& engine, int program, DataSource& data, int64_t batch, int64_t limit) {
  const int64_t all = data.info().test_examples;
  TestResult result{.examples = limit > 0 ? std::min(limit, all) : all};
  const int64_t steps = ceil_div(result.examples, batch);
  if (steps == 0) return result;
  Loader loader(data, {.split = Split::test, .batch = batch, .steps = steps},
                rows_needed(engine.programs()[program]));
  for (int64_t step = 0; step < steps; ++step) {
    const Batch examples = loader.next();
    const int64_t counted = std::min(batch, result.examples - step * batch);
    const Results results = engine.run(program, 0, [&](const Feed& feed, std::byte* out) {
      feed_batch(examples, feed, out);
      if (feed.name != kWeights) return;
      const int64_t row_bytes = volume(feed.box) / feed.box[0].size() * size_of(feed.type);
      const int64_t kept = intersect(feed.box[0], {0, counted}).size();
      std::memset(out + kept * row_bytes, 0, (feed.box[0].size() - kept) * row_bytes);
    });
    result.loss += results["loss"][0];
    result.accuracy += results["correct"][0];
    if (const auto predicted = results["predicted"]; !predicted.empty()) {
      const auto labels = results["labels"];
      result.predicted.insert(result.predicted.end(), predicted.begin(),
                              predicted.begin() + counted);
      result.labels.insert(result.labels.end(), labels.begin(), labels.begin() + counted);
    }
  }
  const auto targets = static_cast<double>(result.examples * data.info().targets_per_example);
  result.loss /= targets;
  result.accuracy /= targets;
  return result;
}

}  // namespace weft
