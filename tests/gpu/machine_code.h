// Reads what NVIDIA's compilers say of the kernels in a cubin, without a disassembler.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace weft::test {

struct KernelCode {
  std::string name;  // Mangled.
  int architecture = 0;
  int64_t instructions = 0;  // In its code, without the padding at the end.
  int64_t frame_bytes = 0;   // Of local memory, where registers spill to.
};

// Of every cubin that lies uncompressed in `bytes`.
std::vector<KernelCode> kernels_in(std::string_view bytes);

}  // namespace weft::test
