// What an op sees when it turns into kernels: one rank's boxes of its operands and results.
#pragma once

#include <optional>
#include <vector>

#include "kernels/call.h"
#include "layouts/box.h"
#include "layouts/shape.h"

namespace weft {

// A box of a tensor in memory. The view has the shape's dimensions, in the same order.
struct Local {
  const Shape* shape = nullptr;
  Box box;
  kernels::View view;

  Range range(const std::string& name) const { return box[shape->find(name)]; }
  // With the dimensions `names`, in that order.
  kernels::View ordered(const Names& names) const;
  // With the dimensions and extents of `other`, repeating along those that it lacks.
  kernels::View spread_over(const Local& other) const;
  // With one dimension for each group of names, if the strides allow that.
  std::optional<kernels::View> grouped(const std::vector<Names>& groups) const;
};

kernels::Extents extents_of(const Box& box);
// The part `range` of a view's dimension.
kernels::View narrow(kernels::View view, int dim, Range range);
// The part of `view`, which holds the box `held`, that holds `wanted`.
kernels::View narrow(kernels::View view, const Box& held, const Box& wanted);

class Lowering {
 public:
  virtual ~Lowering() = default;

  virtual kernels::View temporary(DType type, kernels::Extents extents) = 0;
  virtual void emit(kernels::Kernel kernel, std::vector<kernels::View> reads,
                    std::vector<kernels::View> writes) = 0;

  void copy(kernels::View from, kernels::View to);
  void fill(kernels::View to, float value);
  // The view itself, or a copy if it has gaps.
  kernels::View dense(const kernels::View& view);
  // Local::grouped, on a copy where the strides do not allow it.
  kernels::View grouped(const Local& local, const std::vector<Names>& groups);
  kernels::View grouped_copy(const Local& local, const std::vector<Names>& groups);

  std::vector<Local> inputs;
  // Dense and new. An op that only selects part of an operand may replace a view with that part.
  std::vector<Local> outputs;
};

}  // namespace weft
