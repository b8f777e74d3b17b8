// The ops that a model's code has described, in order, with the tensors that they store and give.
#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "layouts/rules.h"
#include "runtime/graph/checks.h"
#include "runtime/graph/op.h"
#include "runtime/graph/phase.h"
#include "runtime/graph/tracing.h"

namespace weft {

struct TensorType {
  Shape shape;
  DType type = DType::f32;
};

struct TensorInfo : TensorType {
  int node = 0;
  int variable = -1;  // The variable that it is, as it was before the run, perhaps cast or renamed.
  // An input or a constant of the root scope, or made of those alone. It decides no op's scope.
  bool scopeless = false;
};

struct ScopeInfo {
  std::string path;
  // The scope of its layer: up to the first number in the path, or else the first name.
  std::string layer;
  bool numbered = false;
};
ScopeInfo describe_scope(const std::string& path);

struct GraphNode {
  std::shared_ptr<const Op> op;
  std::vector<int> inputs;
  std::vector<int> outputs;
  const ScopeInfo* scope = nullptr;
  Phase phase = Phase::forward;
  int pass = 0;
  bool in_loop = false;                    // It runs once for each micro-batch.
  const GraphNode* gradient_of = nullptr;  // The op whose gradient it is a part of.
};

// A batch in parts. The graph describes one of them, and the program repeats it.
struct MicroBatches {
  Dim batch;  // All of it.
  int64_t count = 1;

  // The rows of the batch that count in micro-batch `number`.
  Range rows(int64_t number) const {
    return {number * batch.size / count, (number + 1) * batch.size / count};
  }
  // Of the largest. A smaller one is filled with the next row of the batch, at a weight of 0.
  int64_t size() const { return ceil_div(batch.size, count); }
};

// A tensor that outlives a run. Programs share it by name.
struct Variable {
  std::string name;
  std::string scope;
  Shape shape;
  Storage storage;
  bool trainable = false;
  bool out_major = false;   // See Linear.
  DType type = DType::f32;  // A parameter that nothing will update is held in the compute type.
  // Where Init cannot say how it starts: gives all its values, row-major.
  std::function<std::vector<float>()> first_values = {};
};

struct GraphOptions {
  bool training = false;
  bool recompute = false;
  DType compute_type = DType::f32;
  uint64_t seed = 0;
  // The rules that the graph will be compiled under. A fused op needs some of its dimensions whole
  // on each rank, and is otherwise built in its plain form, as it is if this is not set.
  std::optional<Rules> fusing_rules;
};

class Graph {
 public:
  explicit Graph(GraphOptions options) : options_(std::move(options)) {}
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;

  const GraphOptions& options() const { return options_; }
  const std::deque<GraphNode>& nodes() const { return nodes_; }
  const TensorInfo& tensor(int id) const { return tensors_[id]; }
  const GraphNode& producer(int id) const { return nodes_[tensors_[id].node]; }
  int tensor_count() const { return static_cast<int>(tensors_.size()); }

  // The node goes in `scope`, or else in that of its newest input that has one.
  Tensors add(std::shared_ptr<const Op> op, const Tensors& inputs, std::vector<TensorType> outputs,
              const Check& check, const Scope* scope = nullptr);
  const ScopeInfo* scope_for(const Tensors& inputs, const Scope* scope = nullptr);
  bool can_fuse(const Tensors& inputs, const Shape& dims, const Names& whole);
  // The tensor that `id` is a view of, or else `id`.
  int behind_views(int id) const;
  // Makes the view `view` show `value`, an equal tensor that a later node computes. So a backward
  // op can take over a forward op's result. `value` must not depend on the view.
  void redirect(Tensor view, Tensor value) {
    nodes_[tensors_[view.id()].node].inputs[0] = value.id();
  }
  bool depends_on(Tensor tensor, Tensor other) const;
  // The nodes in the order in which they run: as they were added, except that those which wait for
  // a redirected view follow the node that it shows, and are in that node's phase and pass.
  struct Turn {
    const GraphNode* node;
    Phase phase;
    int pass;
  };
  std::vector<Turn> turns() const;
  void mark_as_variable(Tensor tensor, int variable) { tensors_[tensor.id()].variable = variable; }

  struct Stored {
    Variable variable;
    Tensor initial;   // As the run finds it.
    Tensor current;   // As the run leaves it.
    Tensor carried;   // As each micro-batch leaves it for the next, if they change it.
    Tensor computed;  // A parameter in the compute type.
    Tensors reads;  // Views of that, one for each pass that uses it. Gradients are taken at these.
  };
  // Declares a variable, or finds the one of that name.
  int declare(const Variable& variable, const Check& check);
  std::deque<Stored>& stored() { return stored_; }
  const std::deque<Stored>& stored() const { return stored_; }

  // Hands a tensor to the host, whole, after each run.
  void add_output(std::string name, Tensor tensor) {
    outputs_.emplace_back(std::move(name), tensor);
  }
  const auto& outputs() const { return outputs_; }

  // All that a rule may name.
  Names dimension_names() const;
  Names scope_paths() const;
  // Refuses a scope that holds no parameter. `use` says what it was named for.
  void require_parameters_in(const std::string& scope, std::string_view use) const;

  // The nodes between these two calls run once for each micro-batch, if there are several. Later
  // nodes may read their results only through over_micro_batches().
  void begin_loop(MicroBatches parts) {
    micro_batches_ = std::move(parts);
    in_loop_ = micro_batches_.count > 1;
  }
  void end_loop();
  const MicroBatches& micro_batches() const { return micro_batches_; }

  void begin_pass(Phase next) {
    phase = next;
    ++pass;
  }

  // Where new nodes go. A gradient is in the scope of the op that it belongs to.
  Phase phase = Phase::forward;
  int pass = 0;
  const ScopeInfo* forced_scope = nullptr;
  const GraphNode* differentiating = nullptr;  // The op whose gradient is being built.

  Tracing tracing;
  // Called with each new node, and the line that asked for it.
  std::function<void(const GraphNode&, Where)> on_node;

 private:
  GraphOptions options_;
  MicroBatches micro_batches_;
  bool in_loop_ = false;
  std::deque<GraphNode> nodes_;
  std::deque<TensorInfo> tensors_;
  std::unordered_map<std::string, ScopeInfo> scopes_;
  std::deque<Stored> stored_;
  std::unordered_map<std::string, int> stored_by_name_;
  std::vector<std::pair<std::string, Tensor>> outputs_;
};

// Graph::add for an op with one output and at least one input.
Tensor add_op(std::shared_ptr<const Op> op, const Tensors& inputs, TensorType output,
              const Check& check);

// That of the op that made `x`, for the ranges and constants that go with it.
inline Scope scope_beside(Tensor x) {
  return Scope(x.graph(), x.graph().producer(x.id()).scope->path);
}

// One line for each node.
std::string to_string(const Graph& graph);

}  // namespace weft
