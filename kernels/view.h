// A strided window on a buffer: what every kernel reads and writes.
#pragma once

#include <cstdint>
#include <vector>

#include "kernels/dtype.h"

namespace weft::kernels {

using Extents = std::vector<int64_t>;

// No view has more dimensions.
constexpr int kMaxRank = 8;

// The buffer of a counter: a view without memory, whose value at an index is the number of the
// element there, offset + sum(index * stride). Counters give kernels their global position.
constexpr int kCounter = -1;

struct View {
  int buffer = kCounter;
  DType type = DType::f32;
  int64_t offset = 0;  // In elements, as are the strides.
  Extents extents;
  Extents strides;  // Never negative. Zero repeats an input along that dimension.

  int rank() const { return static_cast<int>(extents.size()); }
  bool is_counter() const { return buffer == kCounter; }
  int64_t elements() const;
  // Row-major without gaps. The stride of an extent of 1 means nothing, here or anywhere.
  bool is_dense() const;
  bool operator==(const View&) const = default;
};

View dense_view(int buffer, DType type, Extents extents, int64_t offset = 0);

// Of [batch, rows, cols]: the same memory as [batch, cols, rows].
View transposed(View matrices);

// Rewrites views of equal extents in the fewest dimensions that visit the same elements in the same
// order. Dimensions before `boundary` are not merged with those from it on. Returns the new
// boundary.
int collapse(const std::vector<View*>& views, int boundary = 0);

}  // namespace weft::kernels
