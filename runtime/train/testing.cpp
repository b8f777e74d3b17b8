#include "runtime/train/testing.h"

#include <cstring>

#include "runtime/job/graphs.h"
#include "runtime/train/feeding.h"

namespace weft {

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
