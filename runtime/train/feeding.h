// Connects the loader to a program's inputs.
#pragma once

#include "runtime/data/loader.h"
#include "runtime/engine/engine.h"

namespace weft {

// The rows of the global batch of which a program needs any part.
std::vector<Range> rows_needed(const Compiled& compiled);

// Writes a feed of images, tokens, labels or weights.
void feed_batch(const Batch& batch, const Feed& feed, std::byte* out);

}  // namespace weft
