// One example of the text-to-text task.
#pragma once

#include "runtime/data/dataset.h"

namespace weft {

class TextToTextRow {
 public:
  explicit TextToTextRow(const Sizes& sizes);

  // Both are framed, and within the limits.
  void write(std::span<const int32_t> source, std::span<const int32_t> target,
             const Example& example) const;
  // Says that no example is longer.
  static void describe(int64_t source, int64_t target, DataInfo& info);

  int64_t source_limit;
  int64_t target_limit;
  int32_t start_token;
};

}  // namespace weft
