// Writes the CUDA source of a Map or Reduce kernel. Sizes, strides, constants and keys are left to
// the kernel's arguments, so one kernel serves every layer and every rank.
#pragma once

#include <string>
#include <vector>

#include "kernels/call.h"
#include "kernels/cuda/nest.h"

namespace weft::kernels::cuda {

// The loops of loops.cuh.
enum class Loop : uint8_t { map, reduce_along, reduce_across, map_segments, reduce_segments };

// All that a kernel's code knows of a view.
struct Access {
  DType type = DType::f32;
  bool counter = false;
  bool repeated = false;  // The same all along the inner loop.
  bool operator==(const Access&) const = default;
};

struct Signature {
  Loop loop = Loop::map;
  Reduction reduction = Reduction::sum;
  std::vector<Access> inputs;
  std::vector<DType> outputs;
  bool operator==(const Signature&) const = default;
};

// The constants and keys of `expr`, as its kernel takes them. There is at least one.
std::vector<Index> literals_of(const Expr& expr);

// The whole of a translation unit that defines the kernel kGeneratedKernel.
std::string source_of(const Expr& expr, const Signature& signature);

constexpr const char* kGeneratedKernel = "weft_generated";

}  // namespace weft::kernels::cuda
