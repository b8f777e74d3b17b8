// What a device really launches for a program's calls. The list comes from the code by which each
// back end cuts a call into launches, so it needs no device and cannot drift from what runs.
#pragma once

#include "kernels/work.h"
#include "runtime/compile/program.h"

namespace weft {

struct Launch {
  enum class Kind : uint8_t { product, attention, copy, other };
  Kind kind = Kind::other;
  kernels::Call call;  // What it computes, or has a part in.
  kernels::Work work;
};
const char* name_of(Launch::Kind kind);

// On a GPU, given that cuDNN is installed and that cuBLASLt has an algorithm for each product.
std::vector<Launch> launches_of(const kernels::Call& call, kernels::Backend backend);

// Equal launches of the same op in all layers.
struct LaunchGroup {
  Launch::Kind kind;
  std::string origin;
  Phase phase;
  kernels::Work each;
  int64_t count = 0;
};
// In the order of their first launches.
std::vector<LaunchGroup> launches_of(const Program& program, kernels::Backend backend);

double flops_of(const Program& program);

}  // namespace weft
