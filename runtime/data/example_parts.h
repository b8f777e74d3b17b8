// For data sets whose examples are large enough to be read in parts, such as volumes.
#pragma once

#include "layouts/layout.h"
#include "runtime/data/dataset.h"

namespace weft {

// For each field, a box of one example.
using ExampleParts = std::vector<Box>;

// A Dataset that is also this lets each node read only what its ranks need.
class ReadsParts {
 public:
  virtual ~ReadsParts() = default;
  // As Dataset::read(), but each of the example's fields holds just its part.
  virtual void read_parts(Split split, int64_t index, const ExampleParts& parts,
                          const Example& example) const = 0;
};

inline ExampleParts whole_example(const Fields& fields) {
  ExampleParts parts(fields.size());
  for (size_t f = 0; f < fields.size(); ++f) parts[f] = whole_box(fields[f].shape);
  return parts;
}

}  // namespace weft
