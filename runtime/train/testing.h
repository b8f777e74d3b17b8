// Runs a model over the test split.
#pragma once

#include "runtime/data/loader.h"
#include "runtime/engine/engine.h"
#include "runtime/report/test_result.h"

namespace weft {

// Runs a testing_graph's program over every test example once, or over the first `limit` if that is
// not zero. Collective.
TestResult run_test(Engine& engine, int program, DataSource& data, int64_t batch, int64_t limit);

}  // namespace weft
