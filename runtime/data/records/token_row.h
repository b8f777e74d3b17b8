// Where one example of the next-token task goes.
#pragma once

#include "runtime/data/field_places.h"

namespace weft {

class TokenRow {
  std::vector<int32_t> spare_[3];  // For the fields that the task does not have.

 public:
  TokenRow(const Example& example, int64_t context)
      : tokens(place_of(example, "tokens", context, spare_[0])),
        labels(place_of(example, "labels", context, spare_[1])),
        positions(place_of(example, "positions", context, spare_[2])) {}

  // For DataInfo::fields.
  static Fields fields(int64_t context) {
    const Shape row = {{"position", context}};
    return {
        {"tokens", row, DType::i32}, {"labels", row, DType::i32}, {"positions", row, DType::i32}};
  }

  const std::span<int32_t> tokens, labels, positions;
};

}  // namespace weft
