// What other ops and the compiler need to know about inputs and random numbers.
#pragma once

#include "runtime/graph/graph.h"

namespace weft {

// The i32 scalar input that random numbers are keyed by. Sessions fill it.
constexpr const char* kStepInput = "step";
Tensor step_input(const Scope& scope);

// The key of the random numbers of a scope.
uint64_t random_key(const Scope& scope);

// A tensor's place in the whole batch, of which it may be a micro-batch.
class Numbering {
 public:
  Numbering(const Graph& graph, const Shape& shape);

  const Shape& whole() const { return whole_; }
  Box in_whole(Box box) const;
  // Counts through the elements of `box` by their row-major number in the whole.
  kernels::View counter(const Box& box) const;

 private:
  Shape whole_;
  int batch_dim_;
  int64_t first_;
};

class InputOp final : public Op {
 public:
  InputOp(const std::string& input_name, Numbering input_numbering)
      : Op(input_name, {}, Role::input), numbering(std::move(input_numbering)) {}
  Numbering numbering;
};

// The values that a variable starts with.
Tensor initial_value(Graph& graph, const Variable& variable);

}  // namespace weft
