// A program while the rewrites work on it.
//
// Until results are written in place, a buffer with one writer is complete before its first read
// and never changes afterwards. Rewrites leave alone the writers of a buffer that has several.
//
// No rewrite may let the order or the grouping of collectives depend on this rank's
// extents, so they decide those by the marks below, which come from global shapes.
#pragma once

#include <optional>
#include <vector>

#include "layouts/box.h"
#include "runtime/compile/program.h"

namespace weft {

inline int64_t aligned(int64_t bytes) {
  return ceil_div(bytes, kBufferAlignment) * kBufferAlignment;
}

struct Item : Instruction {
  int layer_visit = 0;  // Counts up whenever a forward or backward pass comes to another layer.
  bool early = false;   // It prepares a parameter, and depends on nothing else.
  // For a collective whose result only the update reads: its size on the fullest rank. Otherwise 0.
  int64_t deferred_bytes = 0;
  bool dropped = false;

  kernels::Call* call() { return std::get_if<kernels::Call>(&work); }
  Collective* collective() { return std::get_if<Collective>(&work); }
  template <class Kernel>
  Kernel* kernel() {
    return call() == nullptr ? nullptr : std::get_if<Kernel>(&call()->kernel);
  }

  // Calls visit(view, is_written) for every view with memory.
  template <class Visit>
  void for_each_view(Visit visit) {
    if (kernels::Call* work_call = call()) {
      for (kernels::View& view : work_call->inputs) {
        if (!view.is_counter()) visit(view, false);
      }
      for (kernels::View& view : work_call->outputs) visit(view, true);
    } else if (Collective* work_collective = collective()) {
      for (Part& part : work_collective->parts) visit(part.input, false), visit(part.output, true);
    }
  }
};

// For each dimension of `read`, the dimension of `written` that it walks, or -1. Nothing, unless
// `read` covers all of `written` in that way.
std::optional<std::vector<int>> match_dimensions(const kernels::View& read,
                                                 const kernels::View& written);

// Who reads and writes a buffer, as numbers of items.
struct Usage {
  int readers = 0;
  int writers = 0;
  int last_read = -1;
  int first_write = -1;
  int last_write = -1;
};

struct Draft {
  std::vector<Buffer> buffers;
  std::vector<Group> groups;
  std::vector<Item> items;

  bool in_arena(const kernels::View& view) const {
    return !view.is_counter() && buffers[view.buffer].region == Region::arena;
  }
  // Whether the view is dense and covers all of its buffer.
  bool is_whole(const kernels::View& view) const {
    return view.is_dense() && view.elements() * size_of(view.type) == buffers[view.buffer].bytes;
  }
  bool writes_state(const kernels::Call& call) const {
    return buffers[call.outputs[0].buffer].region == Region::state;
  }
  std::vector<Usage> usage();
  // The kernel whose first output is all of the buffer behind `view`, if nothing else writes that.
  Item* producer(const std::vector<Usage>& usage, const kernels::View& view);
  // The same, if it has no other output and just one item reads the buffer.
  Item* sole_producer(const std::vector<Usage>& usage, const kernels::View& view);
  void sweep() {
    std::erase_if(items, [](const Item& item) { return item.dropped; });
  }
};

}  // namespace weft
