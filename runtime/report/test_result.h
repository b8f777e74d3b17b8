// What a pass over the test split found.
#pragma once

#include <cstdint>
#include <vector>

namespace weft {

struct TestResult {
  double loss = 0;
  double accuracy = 0;
  int64_t examples = 0;
  // For images, by example.
  std::vector<int32_t> predicted;
  std::vector<int32_t> labels;
};

}  // namespace weft
