// What a classifier took its test examples for: a confusion matrix, and some of the mistakes.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "runtime/data/dataset.h"

namespace weft {

class Confusion {
 public:
  // Takes a label and a predicted class for each example of the test split.
  Confusion(const Dataset& dataset, std::span<const int32_t> labels,
            std::span<const int32_t> predicted, std::span<const int64_t> skipped = {});

  // Sections of a report.
  std::string html() const;

 private:
  struct Mistake {
    int64_t example;
    int32_t label;
    int32_t predicted;
    Preview preview;
  };

  std::string name_of(int32_t label) const;
  std::string matrix() const;
  std::string commonest() const;

  std::vector<std::string> class_names_;
  std::map<std::pair<int32_t, int32_t>, int64_t> counts_;  // By label, then prediction.
  std::vector<Mistake> shown_;
  int64_t examples_ = 0;
  int64_t mistakes_ = 0;
};

}  // namespace weft
