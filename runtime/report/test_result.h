// What a pass over the test split found.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace weft {

// By name.
using Metrics = std::map<std::string, double>;

struct TestResult {
  double loss = 0;
  Metrics metrics;
  int64_t examples = 0;
  std::vector<int64_t> skipped;  // Bad examples, ascending. They are not among `examples`.
  // Of a task that gives each example one class. A skipped one has its place here too.
  std::vector<int32_t> predicted;
  std::vector<int32_t> labels;

  std::optional<double> accuracy() const {
    const auto found = metrics.find("accuracy");
    return found == metrics.end() ? std::nullopt : std::optional(found->second);
  }
};

}  // namespace weft
