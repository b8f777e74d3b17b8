#include "runtime/data/tokenizers/merges.h"

#include <algorithm>
#include <array>
#include <bit>
#include <queue>

namespace weft {
namespace {

constexpr size_t kShortWordTokens = 32;

}  // namespace

MergeTable::MergeTable(size_t merges) : slots_(std::bit_ceil(2 * merges + 1)) {}

size_t MergeTable::slot_of(uint64_t pair) const {
  const size_t mask = slots_.size() - 1;
  size_t slot = (pair * 0x9E3779B97F4A7C15) >> 36 & mask;  // Fibonacci hashing.
  while (slots_[slot].pair != pair && slots_[slot].pair != kNoPair) slot = (slot + 1) & mask;
  return slot;
}

void MergeTable::add(int32_t left, int32_t right, int32_t merged) {
  const uint64_t pair = pair_of(left, right);
  slots_[slot_of(pair)] = {pair, count_++, merged};
}

void MergeTable::apply(std::vector<int32_t>& ids, size_t start) const {
  if (ids.size() - start <= kShortWordTokens) {
    apply_by_scanning(ids, start);
  } else {
    apply_by_queue(ids, start);
  }
}

// Quadratic, but allocates nothing.
void MergeTable::apply_by_scanning(std::vector<int32_t>& ids, size_t start) const {
  int32_t* word = ids.data() + start;
  auto pairs = static_cast<int>(ids.size() - start) - 1;
  std::array<const Merge*, kShortWordTokens> merges{};  // Of each token with the next.
  for (int i = 0; i < pairs; ++i) merges[i] = &find(word[i], word[i + 1]);
  while (pairs > 0) {
    int best = 0;
    for (int i = 1; i < pairs; ++i) best = merges[i]->rank < merges[best]->rank ? i : best;
    if (merges[best]->rank == kNoRank) break;
    word[best] = merges[best]->merged;
    for (int i = best + 1; i < pairs; ++i) {
      word[i] = word[i + 1];
      merges[i] = merges[i + 1];
    }
    --pairs;
    if (best > 0) merges[best - 1] = &find(word[best - 1], word[best]);
    if (best < pairs) merges[best] = &find(word[best], word[best + 1]);
  }
  ids.resize(start + (pairs + 1));
}

// Takes n log n steps, since for some tokenizers a whole text is one word.
void MergeTable::apply_by_queue(std::vector<int32_t>& ids, size_t start) const {
  struct Link {
    int32_t id;  // -1 once it is merged into the one before.
    int32_t before;
    int32_t after;
  };
  const auto end = static_cast<int32_t>(ids.size() - start);
  std::vector<Link> links(end);
  for (int32_t at = 0; at < end; ++at) links[at] = {ids[start + at], at - 1, at + 1};

  using Offer = std::pair<int32_t, int32_t>;  // The rank of a merge, and its left token.
  std::priority_queue<Offer, std::vector<Offer>, std::greater<>> queue;
  const auto merge_at = [&](int32_t left) {
    if (left < 0 || links[left].id < 0 || links[left].after == end) return Merge{};
    return find(links[left].id, links[links[left].after].id);
  };
  const auto offer = [&](int32_t left) {
    if (const int32_t rank = merge_at(left).rank; rank != kNoRank) queue.emplace(rank, left);
  };
  for (int32_t left = 0; left < end; ++left) offer(left);
  while (!queue.empty()) {
    const auto [rank, left] = queue.top();
    queue.pop();
    const Merge merge = merge_at(left);
    if (merge.rank != rank) continue;  // One of the two has been merged since.
    Link& right = links[links[left].after];
    links[left] = {merge.merged, links[left].before, right.after};
    right.id = -1;
    if (right.after != end) links[right.after].before = left;
    offer(links[left].before);
    offer(left);
  }
  ids.resize(start);
  for (int32_t at = 0; at != end; at = links[at].after) ids.push_back(links[at].id);
}

}  // namespace weft
