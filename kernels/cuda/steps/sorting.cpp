#include "kernels/cuda/steps/sorting.h"

#include <bit>
#include <limits>

#include "kernels/cuda/nest.h"
#include "layouts/messages.h"

namespace weft::kernels::cuda {

SortingScratch sorting_scratch(const Call& call, Scratch& scratch) {
  constexpr int64_t kMostChunks = 128;  // Each block reads the counts of all.
  const int64_t positions = call.inputs[1].elements();
  const Extents& table = call.outputs[0].extents;
  if (positions > std::numeric_limits<int>::max()) {
    refuse(
        "one device would look up {} indices at once, and the limit is 2^31; use --micro-batches",
        format_count(positions));
  }
  // An index outside the table gets the key after its last row.
  SortingScratch layout{static_cast<int>(divide_up(std::bit_width<uint64_t>(table[1]), 8))};
  layout.chunk = round_up(std::max<int64_t>(divide_up(positions, kMostChunks), 1), kDigits);
  layout.keys = scratch.take(DType::i32, {2, positions});
  layout.places = scratch.take(DType::i32, {2, positions});
  layout.counts = scratch.take(DType::i32, {divide_up(positions, layout.chunk), kDigits});
  layout.carries =
      scratch.take(DType::f32, {divide_up(positions, kSpan), round_up(table[2], kPack)});
  return layout;
}

void add_sorted_scatter(Steps& steps, const Call& call) {
  const View &updates = call.inputs[0], &table = call.outputs[0];
  if (!std::get<ScatterAdd>(call.kernel).addend) {
    steps.add({Map{constant_expr(0)}, {}, {table}});
  } else if (call.inputs[2] != table) {
    steps.copy(call.inputs[2], table);
  }
  if (updates.elements() == 0 || table.elements() == 0) return;

  const SortingScratch room = sorting_scratch(call, steps.scratch);
  const auto add = [&](Routine routine, double bytes, double instructions, int digit = 0) {
    steps.list.push_back({routine, call, {0, bytes, instructions}, {}, {}, digit});
  };
  const double keys = bytes_of(call.inputs[1]), counts = bytes_of(room.counts);
  const double comparisons = 3.0 * kDigits * static_cast<double>(call.inputs[1].elements());
  for (int digit = 0; digit < room.digits; ++digit) {
    add(Routine::count_digits, keys + counts, comparisons, digit);
    add(Routine::deal_digits, 4 * keys + counts, comparisons, digit);
  }
  // Which rows are named depends on the data. At worst each index names another.
  const auto elements = static_cast<double>(updates.elements());
  const double touched = std::min(bytes_of(table), elements * size_of(table.type));
  add(Routine::add_runs, bytes_of(updates) + 2 * keys + 2 * touched, 12 * elements);
  if (room.carries.extents[0] > 1) add(Routine::add_carries, 2 * bytes_of(room.carries), elements);
}

}  // namespace weft::kernels::cuda
