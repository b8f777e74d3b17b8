// The table of kernel calls that every back end must get right, and the harness that runs them.
#pragma once

#include <string>
#include <vector>

#include "runtime/device/device.h"

namespace weft::test {

// What a buffer holds before the call.
struct Fill {
  double low = -1;  // Random numbers in [low, high), floored if the buffer is i32 or `whole`.
  double high = 1;
  bool whole = false;
  std::vector<double> cycle;  // If not empty, these values over and over instead.
  double zeros = 0;           // The share of elements, at random places, that are zero.
};

struct KernelCase {
  struct Memory {
    DType type;
    int64_t elements;
    Fill fill;
  };
  std::string name;  // "gemm/f32_nt_1x13x50x7"; the part before the slash is its family.
  kernels::Call call;
  std::vector<Memory> buffers;
};

// "map", "reduce", "gemm", "convolution", "pool", "index", "scan", "layer_norm",
// "cross_entropy", "attention", "skipped_tiles".
std::vector<std::string> kernel_families();

// The cases of one family, the same ones each time.
std::vector<KernelCase> kernel_cases(const std::string& family);

// Runs the case twice as a program of one call, on a device that has no executable left. Returns
// what is wrong: a value unlike the float64 reference's, a byte written outside the outputs, or
// bits that differ between the runs. Returns "" if nothing is.
std::string check(Device& device, const KernelCase& test);

}  // namespace weft::test
