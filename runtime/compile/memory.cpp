// Gives every buffer its place. Buffers that are never in use together share memory.
#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "runtime/compile/rewrites.h"

namespace weft {
namespace {

using kernels::View;

struct Life {
  int first = -1;
  int last_touched = -1;
  int last = -1;  // Later than that while a collective on it has not been waited for.
};

std::vector<Life> find_lives(Draft& draft) {
  std::vector<Life> lives(draft.buffers.size());
  std::vector<Item*> collectives;
  int ended = 0;
  for (int i = 0; i < static_cast<int>(draft.items.size()); ++i) {
    Item& item = draft.items[i];
    const auto touch = [&](int buffer) {
      lives[buffer] = {lives[buffer].first < 0 ? i : lives[buffer].first, i, i};
    };
    item.for_each_view([&](const View& view, bool) { touch(view.buffer); });
    if (item.call() != nullptr && item.call()->scratch >= 0) touch(item.call()->scratch);
    if (item.collective() != nullptr) collectives.push_back(&item);
    for (const Wait* wait = std::get_if<Wait>(&item.work); wait && ended < wait->collectives;) {
      collectives[ended++]->for_each_view(
          [&](const View& view, bool) { lives[view.buffer].last = i; });
    }
  }
  return lives;
}

// Whether `out` fills its buffer, and `in` lies in just the same way in one that is not much
// larger.
bool lie_alike(const Draft& draft, const View& in, const View& out) {
  const int64_t bytes = draft.buffers[out.buffer].bytes;
  for (int d = 0; d < out.rank(); ++d) {
    if (out.extents[d] > 1 && in.strides[d] != out.strides[d]) return false;
  }
  return in.type == out.type && in.offset == 0 && out.elements() * size_of(out.type) == bytes &&
         draft.buffers[in.buffer].bytes <= bytes + bytes / 8;
}

template <class Kernel>
bool has_addend(Item& item) {
  return item.kernel<Kernel>() != nullptr && item.kernel<Kernel>()->addend;
}

// Lets a result take over the buffer of an operand that dies with it, where the kernel allows.
void reuse_operands(Draft& draft, std::vector<Life>& lives) {
  std::vector<int> root(draft.buffers.size());
  std::iota(root.begin(), root.end(), 0);
  for (int i = 0; i < static_cast<int>(draft.items.size()); ++i) {
    Item& item = draft.items[i];
    item.for_each_view([&](View& view, bool) { view.buffer = root[view.buffer]; });
    const auto take_over = [&](const View& in, View& out) {
      if (!draft.in_arena(in) || !draft.in_arena(out) || !lie_alike(draft, in, out) ||
          lives[out.buffer].first != i ||
          (item.call() != nullptr ? lives[in.buffer].last : lives[in.buffer].last_touched) != i) {
        return;
      }
      int uses = 0;
      item.for_each_view([&](const View& view, bool) { uses += view.buffer == in.buffer ? 1 : 0; });
      if (uses > 1) return;
      lives[in.buffer].last = lives[out.buffer].last;
      lives[in.buffer].last_touched = lives[out.buffer].last_touched;
      lives[out.buffer] = {};
      root[out.buffer] = in.buffer;
      out = in;
    };
    if (const auto* map = item.kernel<kernels::Map>(); map != nullptr && map->segments == 1) {
      for (const View& in : item.call()->inputs) take_over(in, item.call()->outputs[0]);
    } else if (item.kernel<kernels::Reduce>() != nullptr && item.call()->outputs.size() > 1) {
      for (const View& in : item.call()->inputs) take_over(in, item.call()->outputs[1]);
    } else if (has_addend<kernels::Gemm>(item) || has_addend<kernels::ScatterAdd>(item)) {
      take_over(item.call()->inputs.back(), item.call()->outputs[0]);
    } else if (item.collective() != nullptr &&
               item.collective()->kind == CollectiveKind::all_reduce) {
      for (Part& part : item.collective()->parts) take_over(part.input, part.output);
    }
  }
}

// Best fit, with neighbouring holes joined.
class Arena {
 public:
  int64_t take(int64_t bytes) {
    const auto fit = by_size_.lower_bound({bytes, 0});
    if (fit != by_size_.end()) {
      const auto [size, offset] = *fit;
      remove(offset);
      if (size > bytes) add(offset + bytes, size - bytes);
      return offset;
    }
    int64_t offset = top_;
    if (!holes_.empty() && holes_.rbegin()->first + holes_.rbegin()->second == top_) {
      offset = holes_.rbegin()->first;
      remove(offset);
    }
    top_ = offset + bytes;
    return offset;
  }

  void give_back(int64_t offset, int64_t bytes) {
    if (holes_.contains(offset + bytes)) bytes += remove(offset + bytes);
    if (auto before = holes_.lower_bound(offset); before != holes_.begin()) {
      if (--before; before->first + before->second == offset) {
        offset = before->first;
        bytes += remove(offset);
      }
    }
    add(offset, bytes);
  }

  int64_t top() const { return top_; }

 private:
  void add(int64_t offset, int64_t bytes) {
    holes_[offset] = bytes;
    by_size_.emplace(bytes, offset);
  }
  int64_t remove(int64_t offset) {
    const int64_t bytes = holes_.extract(offset).mapped();
    by_size_.erase({bytes, offset});
    return bytes;
  }

  std::map<int64_t, int64_t> holes_;
  std::set<std::pair<int64_t, int64_t>> by_size_;
  int64_t top_ = 0;
};

}  // namespace

Program plan_memory(Draft draft, bool in_place) {
  std::vector<Life> lives = find_lives(draft);
  if (in_place) reuse_operands(draft, lives);

  Program program{.buffers = std::move(draft.buffers), .groups = std::move(draft.groups)};
  std::vector<std::tuple<int, bool, int>> events;  // When, whether it ends, and which buffer.
  for (int b = 0; b < static_cast<int>(lives.size()); ++b) {
    Buffer& buffer = program.buffers[b];
    const int64_t end = buffer.offset + aligned(buffer.bytes);
    if (buffer.region == Region::input) program.input_bytes = std::max(program.input_bytes, end);
    if (buffer.region == Region::output) program.output_bytes = std::max(program.output_bytes, end);
    if (buffer.region != Region::arena) continue;
    if (lives[b].first < 0) buffer.bytes = 0;
    if (buffer.bytes == 0) continue;
    events.emplace_back(lives[b].first, false, b);
    events.emplace_back(lives[b].last, true, b);
  }
  std::sort(events.begin(), events.end());
  Arena arena;
  for (const auto& [when, ends, b] : events) {
    Buffer& buffer = program.buffers[b];
    if (ends) {
      arena.give_back(buffer.offset, aligned(buffer.bytes));
    } else {
      buffer.offset = arena.take(aligned(buffer.bytes));
    }
  }
  program.arena_bytes = arena.top();
  program.instructions.assign(std::make_move_iterator(draft.items.begin()),
                              std::make_move_iterator(draft.items.end()));
  return program;
}

}  // namespace weft
