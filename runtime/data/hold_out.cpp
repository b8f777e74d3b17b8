#include "runtime/data/hold_out.h"

#include <algorithm>

#include "layouts/messages.h"
#include "runtime/data/permutation.h"

namespace weft {

HoldOut hold_out(const std::string& path, int64_t examples, uint64_t seed) {
  constexpr int64_t kMost = 10'000;
  const int64_t count = std::clamp<int64_t>(examples / 10, 1, kMost);
  const Permutation shuffled(key_for(seed, SeedUse::hold_out), examples);
  std::vector<int64_t> rows(count);
  for (int64_t i = 0; i < count; ++i) rows[i] = shuffled(i);
  std::ranges::sort(rows);
  return {std::move(rows),
          fmt::format("{} has no test split, so {} of its {} examples are held out for testing, "
                      "chosen by seed {}.",
                      path, format_count(count), format_count(examples), seed)};
}

int64_t training_row(const std::vector<int64_t>& held, int64_t index) {
  // held[i] - i training examples come before the i-th held one.
  const auto is_before = [&](const int64_t& row) { return row - (&row - held.data()) <= index; };
  return index + (std::partition_point(held.begin(), held.end(), is_before) - held.begin());
}

}  // namespace weft
