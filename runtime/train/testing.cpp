#include "runtime/train/testing.h"

#include "runtime/job/graphs.h"
#include "runtime/train/agreed_batches.h"
#include "runtime/train/feeding.h"
#include "runtime/train/totals.h"

namespace weft {
namespace {

Predictions predictions_in(const Results& results, int64_t real_examples) {
  Predictions all;
  for (const Fetch& fetch : *results.fetches) {
    if (!fetch.name.starts_with(kPredicted)) continue;
    Predicted& predicted = all[fetch.name.substr(std::string_view(kPredicted).size())];
    predicted.shape = fetch.shape.without({"batch"});
    const std::span<const float> values = results.of(fetch);
    predicted.values.insert(predicted.values.end(), values.begin(), values.end());
  }
  for (auto& [name, predicted] : all)
    predicted.values.resize(real_examples * predicted.shape.elements());
  return all;
}

}  // namespace

int64_t for_each_test_batch(Engine& engine, int program, DataSource& data, const Settings& settings,
                            const std::function<void(const Results&, const Predictions&)>& use,
                            std::vector<int64_t>* skipped) {
  const int64_t all = data.info().test_examples;
  const int64_t examples = settings.test_limit > 0 ? std::min(settings.test_limit, all) : all;
  const int64_t steps = ceil_div(examples, settings.batch);
  if (steps == 0) return 0;
  AgreedBatches batches(
      data, {.split = Split::test, .batch = settings.batch, .steps = steps, .limit = examples},
      engine.programs()[program]);
  for (int64_t step = 0; step < steps; ++step) {
    batches.load();
    bool alert = false;
    const LoadedBatch& batch = batches.agree(alert);
    for (const int64_t row : batch.skipped_rows) {
      if (skipped != nullptr) skipped->push_back(step * settings.batch + row);
    }
    const Results results = engine.run(program, 0, [&](const Feed& feed, std::byte* out) {
      feed_batch(batch, data.fields(), 0, feed, out);
    });
    if (settings.check_numerics) {
      soundly(data.cluster(), [&] {
        if (const auto found = results.first_not_finite())
          fail("in test batch {}, {}", step + 1, *found);
      });
    }
    use(results, predictions_in(results, batch.real_examples));
  }
  return examples;
}

TestResult run_test(Engine& engine, int program, DataSource& data, const Settings& settings) {
  TestResult result;
  Totals totals;
  const auto add = [&](const Results& results, const Predictions& predictions) {
    totals.add(results);
    for (const auto& [name, predicted] : predictions) {
      std::vector<int32_t>& all = name == "class" ? result.predicted : result.labels;
      all.insert(all.end(), predicted.values.begin(), predicted.values.end());
    }
  };
  result.examples = for_each_test_batch(engine, program, data, settings, add, &result.skipped);
  result.examples -= std::ssize(result.skipped);
  if (result.examples == 0) return {};
  if (!totals.loss_has_weight()) {
    if (data.cluster().rank() == 0)
      fmt::print(stderr,
                 "weft: warning: every test example has the weight 0, so there is no test loss\n");
    return {};
  }
  result.loss = totals.loss();
  result.metrics = totals.metrics();
  return result;
}

}  // namespace weft
