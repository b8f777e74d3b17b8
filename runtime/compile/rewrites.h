// The compiler's rewrites, in the order in which they run.
#pragma once

#include "runtime/compile/compile.h"
#include "runtime/compile/draft.h"

namespace weft {

// This rank's slices of every op, and the collectives between them. Fills all of `compiled` but its
// program.
Draft partition(const Graph& graph, const Target& target, const StateLayout& state,
                Compiled& compiled);

// Calls with empty results stay unless `empty_too`. Until fusion is over they must count as
// readers, or a rank with an empty block would fuse, and so round, a replicated value differently.
void drop_dead_calls(Draft& draft, bool empty_too);
// Biases, residuals and ReLUs go into the product before them, and additions into the gradient of a
// norm or of an embedding.
void fuse_epilogues(Draft& draft);
// An element-wise result that one element-wise kernel or reduction reads is never stored.
void fuse_maps(Draft& draft);
// The kernel that makes a tensor also reduces it, as for a bias's gradient, which saves a read.
void fuse_reductions(Draft& draft);
// Sums of many tensors that are then added, as for a gradient's norm, become one kernel.
void batch_sums(Draft& draft);
// A new value of a variable is computed where it is to stay, if the old one is no longer needed.
void write_state_in_place(Draft& draft);
// A tensor that is copied into a larger one, as by stack or pad, is computed there instead.
void write_parts_in_place(Draft& draft);
void bucket_gradients(Draft& draft);
// A layer's parameters are cast and gathered while the layer before it runs.
void start_gathers_early(Draft& draft);
// The optimizer's updates, and a layer's casts, become one kernel.
void batch_maps(Draft& draft);
// Simplifies loop nests and gives kernels their scratch memory.
void finish_calls(Draft& draft, kernels::Backend backend);
// Without `overlaps`, each collective is waited for at once.
void insert_waits(Draft& draft, bool overlaps);
Program plan_memory(Draft draft, bool in_place);

}  // namespace weft
