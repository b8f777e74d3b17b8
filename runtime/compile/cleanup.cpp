// The passes that remove work and tidy what is left.
#include <algorithm>

#include "runtime/compile/rewrites.h"

namespace weft {

using kernels::View;

std::vector<Usage> Draft::usage() {
  std::vector<Usage> all(buffers.size());
  for (int i = 0; i < static_cast<int>(items.size()); ++i) {
    items[i].for_each_view([&](const View& view, bool written) {
      Usage& use = all[view.buffer];
      int& last = written ? use.last_write : use.last_read;
      if (last != i) ++(written ? use.writers : use.readers);
      last = i;
      if (written && use.first_write < 0) use.first_write = i;
    });
  }
  return all;
}

Item* Draft::producer(const std::vector<Usage>& usage, const View& view) {
  if (!in_arena(view) || usage[view.buffer].writers != 1) return nullptr;
  Item& item = items[usage[view.buffer].first_write];
  const kernels::Call* call = item.dropped ? nullptr : item.call();
  const bool fills =
      call != nullptr && call->outputs[0].buffer == view.buffer && is_whole(call->outputs[0]);
  return fills ? &item : nullptr;
}

Item* Draft::sole_producer(const std::vector<Usage>& usage, const View& view) {
  Item* item = producer(usage, view);
  const bool alone =
      item != nullptr && usage[view.buffer].readers == 1 && item->call()->outputs.size() == 1;
  return alone ? item : nullptr;
}

void drop_dead_calls(Draft& draft, bool empty_too) {
  std::vector<bool> read(draft.buffers.size());
  for (auto item = draft.items.rbegin(); item != draft.items.rend(); ++item) {
    if (const kernels::Call* call = item->call()) {
      item->dropped = std::ranges::none_of(call->outputs, [&](const View& view) {
        return (!empty_too || view.elements() > 0) && (read[view.buffer] || !draft.in_arena(view));
      });
    }
    if (item->dropped) continue;
    item->for_each_view([&](const View& view, bool written) {
      if (!written) read[view.buffer] = true;
    });
  }
  draft.sweep();
}

void finish_calls(Draft& draft, kernels::Backend backend) {
  for (Item& item : draft.items) {
    kernels::Call* call = item.call();
    if (call == nullptr) continue;
    std::vector<View*> views;
    for (View& view : call->inputs) views.push_back(&view);
    if (const auto* map = item.kernel<kernels::Map>(); map != nullptr && map->segments == 1) {
      for (View& view : call->outputs) views.push_back(&view);
      kernels::collapse(views);
    }
    if (auto* reduce = item.kernel<kernels::Reduce>(); reduce != nullptr && reduce->segments == 1) {
      // The output takes part as a view that stands still along the reduced dimensions.
      View& out = call->outputs[0];
      const int kept = out.rank();
      out.extents = views[0]->extents;
      out.strides.resize(out.extents.size());
      for (View& view : call->outputs) views.push_back(&view);
      const int boundary = kernels::collapse(views, kept);
      reduce->reduced = out.rank() - boundary;
      out.extents.resize(boundary);
      out.strides.resize(boundary);
      if (reduce->reduced == 0) call->kernel = kernels::Map{kernels::Expr(reduce->expr)};
    }
    if (const int64_t bytes = kernels::scratch_bytes(*call, backend); bytes > 0) {
      call->scratch = static_cast<int>(draft.buffers.size());
      draft.buffers.push_back({Region::arena, bytes});
    }
  }
}

}  // namespace weft
