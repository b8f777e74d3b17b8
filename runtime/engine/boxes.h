// Copies part of a tensor on the host. A box is a range of indices along each dimension.
#pragma once

#include <functional>
#include <span>

#include "kernels/call.h"
#include "layouts/box.h"

namespace weft {

// Calls visit(offset, count) for each stretch of neighbouring elements, in row-major order.
void for_each_run(kernels::View view, const std::function<void(int64_t, int64_t)>& visit);
// Copies `box` of a dense tensor of four-byte elements that holds the box `held`.
void copy_box(const void* tensor, const Box& held, const Box& box, std::byte* out);

// Gives the bytes of `values` as f32 or bf16. The latter take the place of the values.
std::span<const std::byte> round_in_place(std::vector<float>& values, DType type);

template <class T>
void write_scalar(T value, std::byte* out) {
  copy_box(&value, {}, {}, out);
}

}  // namespace weft
