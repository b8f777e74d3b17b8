// Puts records of different lengths into few rows.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

namespace weft {

// It takes the records in their order, and gives each to the fullest row that still has room. So
// the rows depend on the lengths alone, and no record is split.
class Packing {
 public:
  // `length_of` is at most `room`, and 0 for a record that is to be left out.
  Packing(int64_t records, const std::function<int64_t(int64_t)>& length_of, int64_t room);

  int64_t rows() const { return std::ssize(starts_) - 1; }
  std::span<const uint32_t> records_in(int64_t row) const {
    return std::span(records_).subspan(starts_[row], starts_[row + 1] - starts_[row]);
  }

 private:
  std::vector<uint32_t> records_;  // Row after row.
  std::vector<uint32_t> starts_;   // Of each row in `records_`, and its end.
};

}  // namespace weft
