// How much arithmetic and memory traffic a kernel takes.
#pragma once

#include "kernels/call.h"

namespace weft::kernels {

struct Work {
  double flops = 0;         // Of matrix products only, without those that scores_of() skips.
  double bytes = 0;         // Each element read or written once.
  double instructions = 0;  // Of everything else, over all of a GPU's threads.
};

// The bytes of the distinct elements.
double bytes_of(const View& view);
// How many scores a call of Attention needs under its causal mask and its window. The masks that
// arrive at run time, such as those of documents, count as if they hid nothing.
double scores_of(const Call& call);
// What the call itself asks for, whatever the back end. It has no instructions.
Work work_of(const Call& call);
// Whether the call only moves values or fills in a constant. A cast is no copy.
bool is_copy(const Call& call);

}  // namespace weft::kernels
