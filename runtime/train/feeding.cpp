#include "runtime/train/feeding.h"

#include "runtime/job/graphs.h"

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

}  // namespace weft
