#include "runtime/engine/boxes.h"

#include <Eigen/Core>
#include <cstring>

#include "runtime/graph/lowering.h"

namespace weft {

void for_each_run(kernels::View view, const std::function<void(int64_t, int64_t)>& visit) {
  if (view.elements() == 0) return;
  kernels::collapse({&view});
  const bool runs = view.rank() > 0 && view.strides.back() == 1;
  const int64_t run = runs ? view.extents.back() : 1;
  for (int64_t i = 0, count = view.elements() / run; i < count; ++i) {
    int64_t offset = view.offset;
    int64_t rest = i;
    for (int d = view.rank() - (runs ? 2 : 1); d >= 0; rest /= view.extents[d--]) {
      offset += rest % view.extents[d] * view.strides[d];
    }
    visit(offset, run);
  }
}

void copy_box(const void* tensor, const Box& held, const Box& box, std::byte* out) {
  constexpr int64_t kElement = 4;
  const kernels::View whole = kernels::dense_view(0, DType::f32, extents_of(held));
  for_each_run(narrow(whole, held, box), [&](int64_t offset, int64_t count) {
    std::memcpy(out, static_cast<const std::byte*>(tensor) + offset * kElement, count * kElement);
    out += count * kElement;
  });
}

std::span<const std::byte> round_in_place(std::vector<float>& values, DType type) {
  const std::span<std::byte> bytes = std::as_writable_bytes(std::span(values));
  if (type == DType::f32) return bytes;
  for (size_t i = 0; i < values.size(); ++i) {
    const Eigen::bfloat16 rounded(values[i]);
    std::memcpy(&bytes[i * sizeof rounded], &rounded, sizeof rounded);
  }
  return bytes.first(bytes.size() / 2);
}

}  // namespace weft
