// Makes a test split for data that has none.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace weft {

struct HoldOut {
  std::vector<int64_t> rows;  // Ascending.
  std::string note;           // For the user.
};

// A tenth of `examples`, but at least one and at most 10,000. `path` is the data's.
HoldOut hold_out(const std::string& path, int64_t examples, uint64_t seed);

// The row of the training example `index`, given the ascending rows that are held out.
int64_t training_row(const std::vector<int64_t>& held, int64_t index);

}  // namespace weft
