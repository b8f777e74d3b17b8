// Connects the loader to a program's inputs.
#pragma once

#include "runtime/data/loader.h"
#include "runtime/engine/engine.h"

namespace weft {

// The rows of the global batch of which a program needs any field.
std::vector<Range> rows_needed(const Compiled& compiled);
// And the box around what it needs of each of those.
ExampleParts parts_needed(const Compiled& compiled, const Fields& fields);

// Writes the inputs that depend only on how many of the batch's examples are real. False for
// others.
bool feed_counts(int64_t real_examples, const Feed& feed, std::byte* out,
                 std::span<const int64_t> skipped_rows = {});

// Writes any input but the learning rate.
void feed_batch(const LoadedBatch& batch, const Fields& fields, int64_t step, const Feed& feed,
                std::byte* out);

}  // namespace weft
