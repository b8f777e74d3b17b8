// What an op sees when it turns into kernels: one rank's boxes of its operands and results.
#pragma once

#include <optional>
#include <vector>

#include "kernels/call.h"
#include "layouts/box.h"
#include "layouts/shape.h"
#include "layouts/sharding.h"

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

// Whether `view`, as [batch, rows, cols], is what a Gemm takes: it lies by rows or, if allowed, by
// columns. Gives the unused stride of a one-row or one-column matrix a value that libraries accept.
bool is_matrix(std::optional<kernels::View>& view, bool may_be_transposed);

class Lowering {
 public:
  virtual ~Lowering() = default;

  virtual kernels::View temporary(DType type, kernels::Extents extents) = 0;
  virtual void emit(kernels::Kernel kernel, std::vector<kernels::View> reads,
                    std::vector<kernels::View> writes) = 0;
  virtual kernels::Backend backend() const = 0;
  // Whether the op's dimension `dim` is shared out over several ranks.
  virtual bool splits(const std::string& dim) const = 0;
  // The extents of the op's dimensions `names` on the rank that has the most. Whatever decides on
  // the number of collectives must come from these, and not from this rank's own extents.
  virtual kernels::Extents fullest(const Names& names) const = 0;
  // Combines an f32 vector over the ranks that share out the op's dimension `dim`, and gives each
  // of them the result. Every rank must ask, even one that holds nothing.
  virtual kernels::View combine_over(const std::string& dim, Combine how, kernels::View part) = 0;

  void copy(kernels::View from, kernels::View to);
  void fill(kernels::View to, float value);
  // The view itself, or a copy if it has gaps.
  kernels::View dense(const kernels::View& view);
  // Local::grouped, on a copy where the strides do not allow it.
  kernels::View grouped(const Local& local, const std::vector<Names>& groups);
  kernels::View grouped_copy(const Local& local, const std::vector<Names>& groups);
  // An operand of a Gemm, from three groups.
  kernels::View matrices(const Local& local, const std::vector<Names>& groups);

  std::vector<Local> inputs;
  // Dense and new. An op that only selects part of an operand may replace a view with that part.
  std::vector<Local> outputs;
};

}  // namespace weft
