// What the kernels need to know of the processor that they run on.
#pragma once

#include <string>
#include <vector>

#include "kernels/cpu/loops.h"

namespace weft::kernels::cpu {

struct Processor {
  std::string name;
  Loops loops;
  int64_t cache_bytes;  // Of one core's second level.
};

// Those of "sse2", "avx2" and "avx512" that this processor runs, in that order.
std::vector<std::string> instruction_sets();

// Uses the last of instruction_sets(), or the one that the variable WEFT_CPU_ISA names.
Processor this_processor();

}  // namespace weft::kernels::cpu
