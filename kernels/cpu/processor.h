// What the kernels need to know of the processor that they run on.
#pragma once

#include <string>
#include <vector>

#include "kernels/cpu/loops.h"

namespace weft::kernels::cpu {

struct Processor {
  std::string name;
  Loops loops;
  // One core's data caches.
  int64_t l1_bytes, l2_bytes;
};

// Those of "portable", "avx2" and "avx512" that this processor runs, in that order.
std::vector<std::string> instruction_sets();

// Uses the last of instruction_sets(), or the one that the variable WEFT_CPU_ISA names.
Processor this_processor();

}  // namespace weft::kernels::cpu
