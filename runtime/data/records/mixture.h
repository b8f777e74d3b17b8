// Several data sets as one, each with a given share of the training examples.
#pragma once

#include "runtime/data/dataset.h"

namespace weft {

struct MixturePart {
  std::string name;
  double weight = 0;
  std::unique_ptr<Dataset> data;
};

// An epoch has about as many examples as the parts have together. Each part goes on where the last
// epoch left it, and starts again when it ends. The test split is all test examples of all parts.
std::unique_ptr<Dataset> mix(std::vector<MixturePart> parts, const DataRequest& request);

}  // namespace weft
