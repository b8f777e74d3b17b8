// Tensors and scopes: the two handles that a model is written with. Nothing is computed while a
// model's code runs; it describes a graph, which is compiled afterwards.
#pragma once

#include <string>
#include <string_view>

#include "kernels/dtype.h"
#include "layouts/shape.h"

namespace weft {

class Graph;

// The caller's place in the source, for errors. Leave it to its default.
struct Where {
  Where(const char* in_file = __builtin_FILE(), int at_line = __builtin_LINE())
      : file(in_file), line(at_line) {}
  const char* file;
  int line;
};

class Tensor {
 public:
  Tensor() = default;
  Tensor(Graph& graph, int id) : graph_(&graph), id_(id) {}
  // A copy remembers the line that made it. That is how log(x), which takes its operand by value,
  // knows its caller's line.
  Tensor(const Tensor& other, Where where = {}) noexcept
      : graph_(other.graph_), id_(other.id_), copied_at_(where) {}
  Tensor& operator=(const Tensor&) = default;

  explicit operator bool() const { return graph_ != nullptr; }
  const Shape& shape() const;
  DType type() const;
  // The dimension called `name`, which it must have.
  Dim dim(const std::string& name, Where where = {}) const;

  Graph& graph() const;
  int id() const { return id_; }
  Where copied_at() const { return copied_at_; }

 private:
  Graph* graph_ = nullptr;
  int id_ = -1;
  Where copied_at_{"", 0};
};

// A path such as "h/0/mlp". It names parameters ("h.0.mlp.weight") and streams of random numbers,
// and rules may be limited to it. An op is in the scope of its newest operand. Inputs, and what is
// made of them alone, do not count for that unless they have a scope of their own.
class Scope {
 public:
  explicit Scope(Graph& graph, std::string path = "") : graph_(&graph), path_(std::move(path)) {}

  Scope operator/(std::string_view name) const;
  // A numbered scope is a layer: the unit that --recompute repeats and gathers run ahead of.
  Scope operator/(int64_t layer) const { return *this / std::to_string(layer); }

  // False while evaluating or generating.
  bool training() const;
  // While generating, the position of the first token at hand, as a scalar. Otherwise no tensor.
  Tensor offset() const;
  // Where a row holds several documents, i32 [batch, position]: each token's place in its own.
  // Otherwise no tensor. A task sets it before it calls the model, for all scopes. Causal attention
  // then stays within a document, and the layers that encode positions count from its start.
  Tensor positions() const;
  void set_positions(Tensor positions) const;
  // While `weft train` trains, [batch]: 0 for the examples that only fill a short batch, and
  // else 1. Otherwise no tensor.
  Tensor real_examples() const;
  // Whether its parameters are left as they are, as --freeze or --lora asks.
  bool frozen() const;

  Graph& graph() const { return *graph_; }
  const std::string& path() const { return path_; }

 private:
  Graph* graph_;
  std::string path_;
};

// How a stored tensor starts.
struct Init {
  enum class Kind : uint8_t { constant, uniform, normal };
  Kind kind = Kind::constant;
  float value = 0;

  static Init constant(float value) { return {Kind::constant, value}; }
  static Init uniform(float bound) { return {Kind::uniform, bound}; }
  static Init normal(float deviation) { return {Kind::normal, deviation}; }
};

struct Storage {
  Init init;
  bool decay = false;               // Whether weight decay applies.
  Names file_order;                 // Its dimensions' order in files, if that is another.
  std::vector<int64_t> file_shape;  // Its shape in files, if that merges dimensions.
};

}  // namespace weft
