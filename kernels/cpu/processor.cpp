#include "kernels/cpu/processor.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>

#include "layouts/text.h"

namespace weft::kernels::cpu {
namespace {

std::string model_name() {
  std::ifstream info("/proc/cpuinfo");
  for (std::string line; std::getline(info, line);) {
    const size_t colon = line.find(": ");
    if (line.starts_with("model name") && colon != std::string::npos) return line.substr(colon + 2);
  }
  return "x86-64";
}

}  // namespace

std::vector<std::string> instruction_sets() {
  std::vector<std::string> sets{"sse2"};
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") ||
      !__builtin_cpu_supports("bmi"))
    return sets;
  sets.emplace_back("avx2");
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("bmi2")) {
    sets.emplace_back("avx512");
  }
  return sets;
}

Processor this_processor() {
  const std::vector<std::string> sets = instruction_sets();
  const char* asked = std::getenv("WEFT_CPU_ISA");
  const std::string set = asked != nullptr && *asked != '\0' ? asked : sets.back();
  if (std::find(sets.begin(), sets.end(), set) == sets.end()) {
    refuse("WEFT_CPU_ISA is '{}', which this processor does not run. {}", set, suggest(set, sets));
  }
  const auto make = set == "avx512" ? avx512::make_loops
                    : set == "avx2" ? avx2::make_loops
                                    : sse2::make_loops;
  return {model_name(), make(), sysconf(_SC_LEVEL1_DCACHE_SIZE),
          std::clamp<int64_t>(sysconf(_SC_LEVEL2_CACHE_SIZE), 256 << 10, 2 << 20)};
}

}  // namespace weft::kernels::cpu
