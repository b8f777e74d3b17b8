// The heart of byte-pair encoding (Sennrich and others, 2016): neighbouring tokens are merged, the
// pair that was learnt first before all others, until no pair is left that has a merge.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace weft {

class MergeTable {
 public:
  explicit MergeTable(size_t merges);

  // In the order in which they were learnt, and no more than the constructor was told.
  void add(int32_t left, int32_t right, int32_t merged);
  // Merges the tokens from `start` on, which are one word.
  void apply(std::vector<int32_t>& ids, size_t start) const;

 private:
  struct Merge {
    uint64_t pair = kNoPair;
    int32_t rank = kNoRank;
    int32_t merged = 0;
  };
  static constexpr uint64_t kNoPair = UINT64_MAX;
  static constexpr int32_t kNoRank = INT32_MAX;

  static uint64_t pair_of(uint32_t left, uint32_t right) { return uint64_t{left} << 32 | right; }
  size_t slot_of(uint64_t pair) const;
  // Has kNoRank if the two do not merge.
  const Merge& find(int32_t left, int32_t right) const {
    return slots_[slot_of(pair_of(left, right))];
  }
  void apply_by_scanning(std::vector<int32_t>& ids, size_t start) const;
  void apply_by_queue(std::vector<int32_t>& ids, size_t start) const;

  // A hash table with open addressing, at most half full. Most look-ups touch one cache line.
  std::vector<Merge> slots_;
  int32_t count_ = 0;
};

}  // namespace weft
