// What the tables of cases are written with.
#pragma once

#include <fmt/ranges.h>

#include "tests/kernels/cases.h"

namespace weft::test {

using Cases = std::vector<KernelCase>;

// How a view lies in its buffer.
struct Placing {
  std::vector<int> order;  // Its dimensions from the slowest on; those left out have stride 0.
  int64_t gap = 0;         // Unused elements after each run of the fastest dimension.
  int64_t offset = 0;
  int64_t step = 1;  // The stride of the fastest dimension.
};

inline Placing row_major(size_t rank, int64_t gap = 0, int64_t offset = 0) {
  Placing placing{{}, gap, offset};
  for (size_t d = 0; d < rank; ++d) placing.order.push_back(static_cast<int>(d));
  return placing;
}

// Adds a case to a table, and views to that case.
class Builder {
 public:
  Builder(Cases& cases, std::string name, kernels::Kernel kernel)
      : case_(cases.emplace_back(KernelCase{std::move(name), {std::move(kernel)}})) {}

  Builder& in(DType type, const kernels::Extents& extents, const Placing& placing, Fill fill) {
    case_.call.inputs.push_back(place(type, extents, placing, std::move(fill)));
    return *this;
  }
  Builder& in(DType type, const kernels::Extents& extents, Fill fill = {}) {
    return in(type, extents, row_major(extents.size(), 0, offset_), std::move(fill));
  }
  Builder& counter(const kernels::Extents& extents, kernels::Extents strides, int64_t offset) {
    case_.call.inputs.push_back(
        {kernels::kCounter, DType::i32, offset, extents, std::move(strides)});
    return *this;
  }
  Builder& out(DType type, const kernels::Extents& extents, const Placing& placing) {
    case_.call.outputs.push_back(place(type, extents, placing, {.low = 900, .high = 999}));
    return *this;
  }
  Builder& out(DType type, const kernels::Extents& extents) {
    return out(type, extents, row_major(extents.size(), 0, offset_));
  }
  Builder& out_in_place(size_t input) {
    case_.call.outputs.push_back(case_.call.inputs[input]);
    return *this;
  }
  // Where the dense views that follow start.
  Builder& offset(int64_t elements) {
    offset_ = elements;
    return *this;
  }

 private:
  kernels::View place(DType type, const kernels::Extents& extents, const Placing& placing,
                      Fill fill) {
    kernels::View view{static_cast<int>(case_.buffers.size()), type, placing.offset, extents,
                       kernels::Extents(extents.size())};
    int64_t stride = placing.step;
    for (auto d = placing.order.rbegin(); d != placing.order.rend(); ++d) {
      view.strides[*d] = stride;
      stride *= std::max<int64_t>(extents[*d], 1);
      if (d == placing.order.rbegin()) stride += placing.gap;
    }
    const int64_t elements = view.elements() == 0 ? 0 : stride;
    case_.buffers.push_back({type, placing.offset + elements, std::move(fill)});
    return view;
  }

  KernelCase& case_;
  int64_t offset_ = 0;
};

inline std::string label(const kernels::Extents& sizes) {
  return fmt::format("{}", fmt::join(sizes, "x"));
}

Cases map_cases();
Cases reduce_cases();

}  // namespace weft::test
