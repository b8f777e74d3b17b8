// The steps of a ScatterAdd, such as an embedding's gradient. Adding with atomics would make the
// sums depend on timing. So the positions are sorted by the row that they name, a byte at a time
// and keeping their order, and each run of equal rows is then summed. The work is linear in the
// number of indices, however they are spread over the table.
#pragma once

#include "kernels/cuda/steps/steps.h"

namespace weft::kernels::cuda {

constexpr int kDigits = 256;
// A thread sums this many sorted positions. A longer run is shared out, and its parts are carried.
constexpr int kSpan = 32;

struct SortingScratch {
  int digits = 0;     // How many bytes the greatest key has.
  int64_t chunk = 0;  // How many positions a block of the sort takes.
  View keys, places;  // i32 [2, positions]. A pass of the sort goes from one half to the other.
  View counts;        // i32 [chunks, kDigits]
  View carries;       // f32 [spans, width rounded up to packs]
};
SortingScratch sorting_scratch(const Call& call, Scratch& scratch);

void add_sorted_scatter(Steps& steps, const Call& call);

}  // namespace weft::kernels::cuda
