// Runs a model over the test split.
#pragma once

#include "runtime/data/loader.h"
#include "runtime/engine/engine.h"
#include "runtime/report/test_result.h"
#include "runtime/settings/settings.h"

namespace weft {

// One of a task's predictions for the real examples of a batch.
struct Predicted {
  Shape shape;  // Of one example.
  std::vector<float> values;
};
using Predictions = std::map<std::string, Predicted>;

// Runs a program over every test example once, or over the first --test-limit, and calls `use` with
// each batch's results. Gives the number of examples. Collective.
int64_t for_each_test_batch(Engine& engine, int program, DataSource& data, const Settings& settings,
                            const std::function<void(const Results&, const Predictions&)>& use,
                            std::vector<int64_t>* skipped = nullptr);

// The same for a testing_graph's program.
TestResult run_test(Engine& engine, int program, DataSource& data, const Settings& settings);

}  // namespace weft
