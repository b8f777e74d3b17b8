// Where one rank keeps its part of a tensor that outlives a step, such as a parameter.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "kernels/dtype.h"
#include "layouts/spread.h"

namespace weft {

// Every rank lists the same tensors in the same order, also those of which it holds nothing.
struct StoredTensor {
  std::string name;
  DType type = DType::f32;
  std::vector<int64_t> shape;  // Of the whole tensor.
  Box box;                     // This rank's part, which may be empty.
  int64_t offset = 0;          // In bytes, in the device's state region. The box is dense there.
  bool primary = false;        // True on exactly one of the ranks that hold this box.
  // Another stage of the pipeline holds it. A scalar has no empty box to say so, and keeps a copy
  // here that goes stale.
  bool absent = false;
  Spread spread = {};  // The same on every rank. Programs::stored_tensors() fills it in.

  int64_t bytes() const { return absent ? 0 : volume(box) * size_of(type); }
};

}  // namespace weft
