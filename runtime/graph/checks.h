// Shape checks for ops. An error names the op, the real shapes and the model's line.
#pragma once

#include "layouts/messages.h"
#include "runtime/graph/tensor.h"

namespace weft {

struct Check {
  std::string_view op;
  Where where;

  template <class... Args>
  [[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) const {
    refuse("{}:{}: {}: {}", where.file, where.line, op,
           fmt::format(format, std::forward<Args>(args)...));
  }

  const Dim& dim(const Shape& shape, const std::string& name) const;
  void has_all(const Shape& shape, const Names& names) const;
  // Names are unique, sizes positive, and neither rank nor size passes its limit.
  void valid(const Shape& shape) const;
  // The dimensions of `a`, then the rest of `b`. Those in both must agree in size.
  Shape united(const Shape& a, const Shape& b) const;
  // The same dimensions, in any order.
  void same(const Shape& a, const Shape& b) const;
  void countable(const Dim& dim) const;
};

}  // namespace weft
