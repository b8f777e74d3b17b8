// The one table of ops that drives every check: finite differences, split against unsplit, and CUDA
// against the CPU. A new op gets a line in cases.cpp.
#pragma once

#include <functional>
#include <random>

#include "runtime/ops/ops.h"

namespace weft::test {

// Gives a case its sizes and operands. The same seed gives the same ones.
class Draw {
 public:
  // With `rounds`, operands have only values that bf16 has, and the graph's compute type, and no
  // nudge.
  Draw(Scope scope, unsigned seed, Tensor nudge, bool rounds)
      : scope_(std::move(scope)), random_(seed), nudge_(nudge), rounds_(rounds) {}

  int64_t number(int64_t least, int64_t most) {
    return least + static_cast<int64_t>(random_() % (most - least + 1));
  }
  // In (-1, 1), with its dimensions in a random order. It is stored in a scope of its own.
  Tensor operand(const Shape& shape);
  Tensor ordered_operand(const Shape& shape);
  Tensor indices(const Shape& shape, int64_t limit);
  Scope scope() const { return scope_ / "op"; }

  Dim a{"a"}, b{"b"}, c{"c"}, d{"d"};  // From 1 to 7 each.
  std::vector<Tensor> parameters;
  std::vector<Tensor> directions;  // Each operand is its parameter plus nudge * direction.

 private:
  Scope scope_;
  std::mt19937 random_;
  Tensor nudge_;
  bool rounds_;
};

struct OpCase {
  std::string name;
  std::function<Tensor(Draw&)> build;
  bool differentiable = true;  // Otherwise finite differences do not apply.
  bool slow = false;           // Then it runs only when it is named.
  bool in_bf16 = false;        // Whether it is also checked in bf16, against fp32.
};

std::vector<OpCase> op_cases();

}  // namespace weft::test
