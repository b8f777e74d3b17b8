// How much arithmetic and memory traffic a kernel takes.
#pragma once

#include "runtime/compile/program.h"

namespace weft {

struct Work {
  double flops = 0;  // Of matrix products only, without those that a causal mask skips.
  double bytes = 0;  // Each element read or written once.
};

Work work_of(const kernels::Call& call);
double flops_of(const Program& program);

}  // namespace weft
