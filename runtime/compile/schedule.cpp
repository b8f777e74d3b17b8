// Decides when collectives start and when they are waited for.
#include <algorithm>
#include <deque>
#include <map>
#include <utility>

#include "runtime/compile/rewrites.h"

namespace weft {
namespace {

std::pair<CollectiveKind, int> channel_of(Item& item) {
  return {item.collective()->kind, item.collective()->group};
}

void append_parts(Item& bucket, Item& item) {
  for (Part& part : item.collective()->parts) bucket.collective()->parts.push_back(std::move(part));
  bucket.deferred_bytes += item.deferred_bytes;
}

}  // namespace

void bucket_gradients(Draft& draft) {
  // Large enough to hide a collective's latency, and small enough that most of the gradients are on
  // their way before the backward pass ends.
  constexpr int64_t kLeast = 256 << 10;
  constexpr int64_t kMost = 32 << 20;
  int64_t total = 0;
  for (const Item& item : draft.items) total += item.deferred_bytes;
  const int64_t full = std::clamp(total / 8, kLeast, kMost);

  std::vector<Item> items;
  items.reserve(draft.items.size());
  std::map<std::pair<CollectiveKind, int>, Item> open;
  const auto flush_all = [&] {
    for (auto& entry : open) items.push_back(std::move(entry.second));
    open.clear();
  };
  int pass = 0;
  for (Item& item : draft.items) {
    // A rank with empty blocks has no kernels of the update, so the end of a pass must count too.
    if (std::exchange(pass, item.pass) != item.pass || item.phase == Phase::update) flush_all();
    if (item.deferred_bytes == 0) {
      items.push_back(std::move(item));
      continue;
    }
    const auto [bucket, is_new] = open.try_emplace(channel_of(item), item);
    if (!is_new) append_parts(bucket->second, item);
    bucket->second.layer_visit = item.layer_visit;
    if (bucket->second.deferred_bytes < full) continue;
    items.push_back(std::move(bucket->second));
    open.erase(bucket);
  }
  flush_all();
  draft.items = std::move(items);
}

void start_gathers_early(Draft& draft) {
  // Each visit to a layer opens with the next one's early kernels, and then its early collectives.
  std::vector<std::pair<int, size_t>> order;
  int layer_visit = 0;
  for (Item& item : draft.items) {
    layer_visit = std::max(layer_visit,
                           item.layer_visit);  // A bucket keeps its place, after its last gradient.
    item.layer_visit = item.early ? item.layer_visit - 1 : layer_visit;
    order.emplace_back(3 * item.layer_visit + (!item.early         ? 2
                                               : item.collective() ? 1
                                                                   : 0),
                       order.size());
  }
  std::sort(order.begin(), order.end());
  std::vector<Item> items;
  items.reserve(order.size());
  int previous = -1;
  for (const auto& [key, index] : order) {
    Item& item = draft.items[index];
    if (item.early && item.collective() && key == previous &&
        channel_of(item) == channel_of(items.back())) {
      append_parts(items.back(), item);
    } else {
      items.push_back(std::move(item));
    }
    previous = key;
  }
  draft.items = std::move(items);
}

void insert_waits(Draft& draft, bool overlaps) {
  // For each buffer, how many collectives must have ended before it is read, or written.
  std::vector<int> before_read(draft.buffers.size());
  std::vector<int> before_write(draft.buffers.size());
  // A reduce-scatter holds a whole gradient until it is waited for, so it gets one more layer.
  std::deque<std::pair<int, int>> expiring;  // A visit and a count.
  std::vector<Item> items;
  items.reserve(draft.items.size());
  int started = 0;
  int ended = 0;
  const auto wait_for = [&](int count, const Item& cause) {
    if (count <= ended) return;
    ended = count;
    items.push_back({{Wait{count}, cause.origin, cause.phase, cause.pass}});
  };
  for (Item& item : draft.items) {
    const bool communicates = item.collective() != nullptr;
    started += communicates ? 1 : 0;
    int needed = 0;
    for (; !expiring.empty() && expiring.front().first < item.layer_visit; expiring.pop_front()) {
      needed = expiring.front().second;
    }
    item.for_each_view([&](const kernels::View& view, bool written) {
      if (communicates) {  // Collectives follow each other anyway.
        before_write[view.buffer] = started;
        if (written) before_read[view.buffer] = started;
      } else {
        needed = std::max(needed, (written ? before_write : before_read)[view.buffer]);
      }
    });
    if (communicates && item.collective()->kind == CollectiveKind::reduce_scatter) {
      expiring.emplace_back(item.layer_visit + 1, started);
    }
    wait_for(needed, item);
    items.push_back(std::move(item));
    if (!overlaps) wait_for(started, items.back());
  }
  if (!items.empty()) wait_for(started, items.back());
  draft.items = std::move(items);
}

}  // namespace weft
