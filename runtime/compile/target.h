// A plain description of what a program is compiled for. Any rank of any mesh can be described in
// one process, without the hardware.
#pragma once

#include "kernels/call.h"
#include "layouts/rules.h"

namespace weft {

constexpr const char* name_of(kernels::Backend backend) {
  return backend == kernels::Backend::cpu ? "cpu" : "cuda";
}

struct Target {
  Rules rules;
  int rank = 0;
  kernels::Backend backend = kernels::Backend::cpu;
  bool tf32 = false;
  bool optimize = true;  // Without it nothing is fused, batched, started early or done in place.
};

}  // namespace weft
