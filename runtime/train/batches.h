// Connects the loader to a program's inputs, and runs a program over the test split.
#pragma once

#include "runtime/data/loader.h"
#include "runtime/train/engine.h"

namespace weft {

// The rows of the global batch of which a program needs any part.
std::vector<Range> rows_needed(const Compiled& compiled);

// Writes a feed of images, tokens, labels or weights.
void feed_batch(const Batch& batch, const Feed& feed, std::byte* out);

struct TestResult {
  double loss = 0;
  double accuracy = 0;
  int64_t examples = 0;
  // For images, by example.
  std::vector<int32_t> predicted;
  std::vector<int32_t> labels;
};

// Runs a testing_graph's program over every test example once, or over the first `limit` if that is
// not zero. Collective.
TestResult run_test(Engine& engine, int program, DataSource& data, int64_t batch, int64_t limit);

}  // namespace weft
