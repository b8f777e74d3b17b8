#include "runtime/data/records/packing.h"

#include <map>
#include <numeric>

#include "layouts/messages.h"

namespace weft {

Packing::Packing(int64_t records, const std::function<int64_t(int64_t)>& length_of, int64_t room) {
  constexpr uint32_t kNoRow = UINT32_MAX;
  if (records >= kNoRow) refuse("--pack takes fewer than {} records", format_count(kNoRow));
  std::vector<uint32_t> row_of(records, kNoRow);
  std::map<int64_t, std::vector<uint32_t>> open_rows;  // By the room that they have left.
  for (int64_t record = 0; record < records; ++record) {
    const int64_t length = length_of(record);
    if (length == 0) continue;
    int64_t left = room;
    if (const auto fit = open_rows.lower_bound(length); fit != open_rows.end()) {
      left = fit->first;
      row_of[record] = fit->second.back();
      fit->second.pop_back();
      if (fit->second.empty()) open_rows.erase(fit);
    } else {
      row_of[record] = starts_.size();
      starts_.push_back(0);
    }
    ++starts_[row_of[record]];
    if (left > length) open_rows[left - length].push_back(row_of[record]);
  }

  // A counting sort. Each row's count becomes its end, and then goes down to its start.
  starts_.push_back(0);
  std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
  records_.resize(starts_.back());
  for (int64_t record = records - 1; record >= 0; --record) {
    if (row_of[record] != kNoRow) records_[--starts_[row_of[record]]] = record;
  }
}

}  // namespace weft
