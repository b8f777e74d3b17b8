#include "runtime/plan/candidates.h"

#include <algorithm>
#include <set>

namespace weft {
namespace {

using State = Strategy::State;

bool has_any(const Shape& shape, const Names& names) {
  return shape.without(names).rank() < shape.rank();
}

void add_rules(Names& rules, const std::string& scope, const Names& dims, const Names& axes) {
  for (const std::string& dim : dims) {
    for (const std::string& axis : axes) rules.push_back(fmt::format("{}{}:{}", scope, dim, axis));
  }
}

}  // namespace

Candidates::Candidates(const Graph& graph) {
  std::vector<Dim> dims;
  for (const Graph::Stored& stored : graph.stored()) {
    const Variable& variable = stored.variable;
    if (!variable.trainable) continue;
    parameters_.push_back(variable.shape);
    total_ += variable.shape.elements();
    if (variable.storage.file_shape.size() == 3 && experts_.empty())
      experts_ = {variable.storage.file_order[0]};
    for (const Dim& dim : variable.shape) {
      if (dim.size > 1 && std::ranges::find(dims, dim.name, &Dim::name) == dims.end())
        dims.push_back(dim);
    }
  }
  std::set<std::string> numbered;
  for (const GraphNode& node : graph.nodes()) {
    if (node.scope->numbered) numbered.insert(node.scope->layer);
    // The first input of integers with a dimension besides the batch is taken for a sequence.
    const TensorInfo& values = graph.tensor(node.outputs[0]);
    if (node.op->role == Op::Role::input && values.type == DType::i32 && sequence_.empty())
      sequence_ = values.shape.without({"batch"}).names();
  }
  // A model may also make a sequence of its own, as ViT does of a picture's patches.
  if (sequence_.empty() && std::ranges::count(graph.dimension_names(), "position") > 0)
    sequence_ = {"position"};
  layers_ = std::ssize(numbered);
  has_own_layers_ = std::ranges::count(graph.dimension_names(), kLayers) > 0;
  // Of dimensions that always come together, such as heads and their depth, the outer one is first,
  // since splitting it leaves the inner one whole. A short one would not go far.
  const auto merit = [&](const Dim& dim) { return dim.size < 4 ? 0 : weight_of(dim.name); };
  std::stable_sort(dims.begin(), dims.end(),
                   [&](const Dim& a, const Dim& b) { return merit(a) > merit(b); });
  constexpr size_t kMostDimensions = 12;
  dims.resize(std::min(dims.size(), kMostDimensions));
  for (const Dim& dim : dims) dims_.push_back(dim);

  const auto add = [&](Names set) {
    const auto same = [&](const Names& other) { return std::ranges::is_permutation(set, other); };
    if (std::ranges::none_of(model_splits_, same)) model_splits_.push_back(std::move(set));
  };
  for (const Dim& seed : dims) {
    if (has_any({seed}, sequence_)) continue;
    Names set = {seed.name};
    add(set);
    for (const Dim& next : dims) {
      const int64_t weight = merit(next);
      if (weight == 0 || weight_of(next.name, set) != weight || has_any({next}, sequence_))
        continue;
      set.push_back(next.name);
      add(set);
    }
  }
  if (!sequence_.empty()) add(sequence_);
}

int64_t Candidates::weight_of(const std::string& dim, const Names& unless_with) const {
  int64_t elements = 0;
  for (const Shape& shape : parameters_) {
    if (shape.has(dim) && !has_any(shape, unless_with)) elements += shape.elements();
  }
  return elements;
}

bool Candidates::divides(const Names& dims, int parts) const {
  return std::ranges::all_of(dims, [&](const std::string& name) {
    return !dims_.has(name) || dims_[dims_.find(name)].size >= parts;
  });
}

std::optional<std::string> Candidates::rules(const Roles& roles, const Recipe& recipe) const {
  const Names& dims = recipe.dims;
  Names covering;  // Dimensions that between them are in nearly all weights.
  for (const Dim& dim : dims_) {
    if (!has_any({dim}, dims) && weight_of(dim.name, covering) > total_ / 20)
      covering.push_back(dim.name);
  }
  // Only a gather along one axis runs ahead of its layer, so FSDP does not add the context's.
  Names sharing = recipe.state == State::optimizer || roles.state.empty() ? roles.context : Names();
  sharing.insert(sharing.end(), roles.state.begin(), roles.state.end());
  const bool has_sequence = !sequence_.empty() && dims != sequence_;
  if ((recipe.state == State::replicated ? roles.shards_in_part()
                                         : sharing.empty() || covering.empty()) ||
      (recipe.splits_sequence && (roles.model.empty() || !has_sequence)) ||
      (!roles.context.empty() && !has_sequence) ||
      (recipe.splits_experts && (roles.data.empty() || experts_.empty()))) {
    return std::nullopt;
  }
  Names rules;
  add_rules(rules, "", {kLayers}, roles.pipe);
  if (recipe.splits_experts) add_rules(rules, "", experts_, roles.state);
  add_rules(rules, "", {"batch"}, roles.data);
  add_rules(rules, "", sequence_, roles.context);
  add_rules(rules, "", dims, roles.model);
  if (recipe.splits_sequence) add_rules(rules, "", sequence_, roles.model);
  if (recipe.state != State::replicated)
    add_rules(rules, recipe.state == State::all ? "" : "optimizer/", covering, sharing);
  return rules.empty() ? "none" : join(rules, ",");
}

std::vector<Recipe> Candidates::recipes(const Roles& roles, const Names& dims) const {
  std::vector<Recipe> result;
  for (const State state : {State::replicated, State::optimizer, State::all}) {
    for (const bool splits_sequence : {false, true}) {
      for (const bool splits_experts : {false, true}) {
        const Recipe recipe{dims, state, splits_sequence, splits_experts};
        if (rules(roles, recipe)) result.push_back(recipe);
      }
    }
  }
  return result;
}

// Tensor parallelism splits a transformer as Megatron-LM does, and any other model along the
// dimension that most of its weights have.
std::optional<std::string> Candidates::layout_for(const Strategy& strategy,
                                                  const Roles& roles) const {
  using ModelAxis = Strategy::ModelAxis;
  Names dims;
  if (strategy.model == ModelAxis::context) {
    dims = sequence_;
  } else if (strategy.model != ModelAxis::whole) {
    dims = {"heads", "ff", "vocab"};
    std::erase_if(dims, [&](const std::string& name) { return weight_of(name) == 0; });
    if (dims.empty() && dims_.rank() > 0) dims = {dims_[0].name};
  }
  if (strategy.model != ModelAxis::whole && dims.empty()) return std::nullopt;
  return rules(roles, {dims, strategy.state.value_or(State::replicated),
                       strategy.model == ModelAxis::sequence, strategy.experts});
}

}  // namespace weft
