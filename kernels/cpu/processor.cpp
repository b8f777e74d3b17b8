#include "kernels/cpu/processor.h"

#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>

#include "layouts/messages.h"

namespace weft::kernels::cpu {
namespace {

std::string model_name() {
  std::ifstream info("/proc/cpuinfo");
  for (std::string line; std::getline(info, line);) {
    const size_t colon = line.find(": ");
    if (line.starts_with("model name") && colon != std::string::npos) return line.substr(colon + 2);
  }
  utsname system{};  // Arm's cpuinfo has no model name.
  return uname(&system) == 0 ? system.machine : "CPU";
}

Loops loops_of([[maybe_unused]] const std::string& set) {
#if defined(__x86_64__)
  if (set == "avx512") return avx512::make_loops();
  if (set == "avx2") return avx2::make_loops();
#endif
  return portable::make_loops();
}

}  // namespace

std::vector<std::string> instruction_sets() {
  std::vector<std::string> sets{"portable"};
#if defined(__x86_64__)
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") ||
      !__builtin_cpu_supports("bmi"))
    return sets;
  sets.emplace_back("avx2");
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("bmi2")) {
    sets.emplace_back("avx512");
  }
#endif
  return sets;
}

Processor this_processor() {
  const std::vector<std::string> sets = instruction_sets();
  const char* asked = std::getenv("WEFT_CPU_ISA");
  std::string set = asked != nullptr && *asked != '\0' ? asked : sets.back();
  if (set == "sse2") set = "portable";  // Its name on x86-64, which scripts may use.
  if (std::find(sets.begin(), sets.end(), set) == sets.end()) {
    refuse("WEFT_CPU_ISA is '{}', which this processor does not run. {}", set, suggest(set, sets));
  }
  return {model_name(), loops_of(set), sysconf(_SC_LEVEL1_DCACHE_SIZE),
          std::clamp<int64_t>(sysconf(_SC_LEVEL2_CACHE_SIZE), 256 << 10, 2 << 20)};
}

}  // namespace weft::kernels::cpu
