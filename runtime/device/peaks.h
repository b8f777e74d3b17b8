// The peak rates of NVIDIA's GPUs, which a share of peak (MFU) is measured against.
#pragma once

#include <array>
#include <cctype>
#include <string>
#include <string_view>

#include "kernels/dtype.h"

namespace weft {

// Dense FLOP/s from NVIDIA's data sheets, for a GPU's name as its driver gives it. 0 if unknown.
inline double peak_flops_of(const std::string& gpu, DType type, bool tf32) {
  struct Peak {
    std::string_view name;
    double f32, tf32, bf16;
  };
  // The first name that a GPU's name contains counts.
  constexpr std::array<Peak, 6> kPeaks = {{{"H100 PCIe", 51, 378, 756},
                                           {"H100 NVL", 60, 417.5, 835.5},
                                           {"H200 NVL", 60, 417.5, 835.5},
                                           {"H100", 67, 494.7, 989.4},
                                           {"H200", 67, 494.7, 989.4},
                                           {"A100", 19.5, 156, 312}}};
  if (gpu.find("MIG") != std::string::npos) return 0;
  for (const Peak& peak : kPeaks) {
    // An A1000 is no A100.
    const size_t at = gpu.find(peak.name);
    if (at == std::string::npos || std::isdigit(gpu[at + peak.name.size()]) != 0) continue;
    return 1e12 * (type == DType::bf16 ? peak.bf16 : tf32 ? peak.tf32 : peak.f32);
  }
  return 0;
}

}  // namespace weft
