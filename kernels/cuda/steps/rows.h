// How the kernels that work on whole rows deal them out to threads: layer norm, its gradient and
// the cross-entropy. Also how a pooling's gradient does, when it sums its channels.
#pragma once

#include "kernels/call.h"

namespace weft::kernels::cuda {

// A team of whole warps takes a row. Each member takes `turns` packs of it, `team` packs apart.
struct RowLayout {
  int64_t width = 0;
  int64_t team = 0;
  int64_t turns = 0;
  int64_t teams = 1;     // In a block.
  int64_t at_once = 1;   // How many rows a team loads before it works on them.
  bool held = false;     // Whether a row stays in registers, or is read again from the cache.
  int64_t resident = 1;  // How many blocks the registers must leave room for on a multiprocessor.
  int64_t blocks = 0;
};
RowLayout row_layout_of(const Call& call);

// A block takes a tile of so many channels, and one of `splits` shares of the pixels.
struct PoolSums {
  int64_t channels, tiles, splits;
};
PoolSums pool_sums_of(const View& dx);

}  // namespace weft::kernels::cuda
