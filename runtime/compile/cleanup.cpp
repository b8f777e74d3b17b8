// The passes that remove work and tidy what is left.
#include <algorithm>
#include <numeric>

#include "runtime/compile/passes.h"

namespace weft {

using kernels::View;

std::vector<Usage> Draft::usage() {
  std::vector<Usage> all(buffers.size());
  std::vector<int> last_write(buffers.size(), -1);
  for (int i = 0; i < static_cast<int>(items.size()); ++i) {
    items[i].for_each_view([&](const View& view, bool written) {
      Usage& use = all[view.buffer];
      int& last = written ? last_write[view.buffer] : use.last_read;
      if (last != i) ++(written ? use.writers : use.readers);
      last = i;
      if (written && use.first_write < 0) use.first_write = i;
    });
  }
  return all;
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

void write_state_in_place(Draft& draft) {
  const std::vector<Usage> usage = draft.usage();
  std::vector<int> renamed(draft.buffers.size());
  std::iota(renamed.begin(), renamed.end(), 0);
  for (Item& item : draft.items) {
    if (item.kernel<kernels::Map>() == nullptr) continue;
    const View& state = item.call()->outputs[0];
    if (draft.buffers[state.buffer].region != Region::state) continue;
    const View& value = item.call()->inputs[0];
    if (!draft.in_arena(value) || !draft.is_whole(value) || value.type != state.type ||
        renamed[value.buffer] != value.buffer) {
      continue;
    }
    const int written = usage[value.buffer].first_write;
    const int last_read = usage[state.buffer].last_read;
    if (last_read > written) continue;
    if (last_read == written) {  // Fine if each element is read just before it is replaced.
      Item& writer = draft.items[written];
      const auto aligned_with_result = [&](const View& view) {
        return view.buffer != state.buffer || draft.is_whole(view);
      };
      if (writer.kernel<kernels::Map>() == nullptr || usage[value.buffer].writers != 1 ||
          !std::ranges::all_of(writer.call()->outputs, &View::is_dense) ||
          !std::ranges::all_of(writer.call()->inputs, aligned_with_result)) {
        continue;
      }
    }
    renamed[value.buffer] = state.buffer;
    item.dropped = true;
  }
  draft.sweep();
  for (Item& item : draft.items) {
    item.for_each_view([&](View& view, bool) { view.buffer = renamed[view.buffer]; });
  }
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
      views.push_back(&out);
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
