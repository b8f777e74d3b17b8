#include "models/layers.h"

#include <cmath>

#include "runtime/graph/graph.h"
#include "runtime/ops/batch_norm.h"
#include "runtime/ops/cache.h"
#include "runtime/ops/sources.h"

namespace weft {
namespace {

Init by_fan_in(int64_t fan_in) { return Init::uniform(1 / std::sqrt(static_cast<float>(fan_in))); }

// The sizes of `each`, then one size for each of `flattened`.
std::vector<int64_t> file_shape(const Shape& each, const std::vector<Shape>& flattened) {
  std::vector<int64_t> sizes = each.sizes();
  for (const Shape& shape : flattened) sizes.push_back(shape.elements());
  return sizes;
}

Tensor gain(const Scope& scope, const Dim& dim, Where where) {
  return parameter(scope, "weight", {dim}, {Init::constant(1)}, where);
}

// Writes `x` at the positions of the tokens at hand, and gives all positions.
Tensor remember(const Scope& scope, const std::string& name, Tensor x, const Attending& how,
                int64_t context) {
  const Dim keys{how.keys, std::min(context, scope.graph().tracing.most_tokens)};
  const Shape shape = x.shape().without({how.queries, how.depth}) + Shape{keys, x.dim(how.depth)};
  return append_to_cache(scope, state(scope, name, shape), keys, x, how.queries);
}

// x times the layer's matrix.
Tensor multiply(const Scope& scope, Tensor x, const Linear& layer, Where where) {
  const Names in = layer.in_file_order.empty() ? layer.in.names() : layer.in_file_order;
  Names order = (layer.each + layer.out).names();
  order.insert(layer.in_first ? order.begin() + layer.each.rank() : order.end(), in.begin(),
               in.end());
  const Storage storage{layer.init.value_or(by_fan_in(layer.in.elements())), true, order,
                        file_shape(layer.each, {layer.in_first ? layer.in : layer.out,
                                                layer.in_first ? layer.out : layer.in})};
  const Shape matrix = layer.out_major ? layer.out + layer.in : layer.in + layer.out;
  const Tensor weight = parameter(scope, "weight", layer.each + matrix, storage, where);
  Graph& graph = scope.graph();
  graph.stored()[graph.tensor(weight.id()).variable].variable.out_major = layer.out_major;
  return dot(enter(scope, x), weight, layer.in.names(), where);
}

// What LoRA (Hu and others, 2021) adds to the layer's result. Names, shapes in files and first
// values are PEFT's: the second matrix starts as zeros.
Tensor adapt(const Scope& scope, Tensor x, const Linear& layer, const Adapters& adapters,
             Where where) {
  const Shape rank = {{"lora_rank", adapters.rank}};
  x = multiply(
      scope / kAdapterDown, x,
      {.in = layer.in, .out = rank, .each = layer.each, .in_file_order = layer.in_file_order},
      where);
  return multiply(scope / kAdapterUp, x * adapters.scale(),
                  {.in = rank, .out = layer.out, .each = layer.each, .init = Init::constant(0)},
                  where);
}

}  // namespace

Tensor linear(const Scope& scope, Tensor x, const Linear& layer, Where where) {
  const Adapters& adapters = scope.graph().tracing.adapters;
  const bool adapted = adapters.rank > 0 && describe_scope(scope.path()).numbered;
  const Tensor change = adapted ? adapt(scope, x, layer, adapters, where) : Tensor();
  Tensor y = multiply(scope, x, layer, where);
  if (adapted) y = y + change;
  if (!layer.bias) return y;
  const Storage bias{.init = layer.init ? Init{} : by_fan_in(layer.in.elements()),
                     .file_shape = file_shape(layer.each, {layer.out})};
  return Operand(y, where) +
         Operand(parameter(scope, "bias", layer.each + layer.out, bias, where), where);
}

Tensor embedding_table(const Scope& scope, const Dim& rows, const Dim& width, Init init,
                       Where where) {
  return parameter(scope, "weight", {rows, width}, {init, true}, where);
}

Tensor position_embedding(const Scope& scope, const Dim& position, int64_t limit, const Dim& width,
                          Init init, Where where) {
  const Tensor table = embedding_table(scope, {position.name, limit}, width, init, where);
  if (!scope.offset() && !scope.positions())
    return limit == position.size ? table : slice(table, position, 0, position.size, where);
  if (scope.offset() && position.size == 1) return gather(table, scope.offset(), position, where);
  return gather(rename(table, position, "table_row"), token_positions(scope, position), "table_row",
                where);
}

Tensor layer_norm(const Scope& scope, Tensor x, const Dim& over, float epsilon, Where where) {
  const Tensor weight = gain(scope, over, where);
  const Tensor bias = parameter(scope, "bias", {over}, {}, where);
  return layer_norm(enter(scope, x), weight, bias, epsilon, where);
}

Tensor rms_norm(const Scope& scope, Tensor x, const Dim& over, float epsilon, Where where) {
  return rms_norm(enter(scope, x), gain(scope, over, where), epsilon, where);
}

Tensor batch_norm(const Scope& scope, Tensor x, const Dim& channels, Where where) {
  constexpr double kMomentum = 0.1, kEpsilon = 1e-5;
  const Tensor weight = gain(scope, channels, where);
  const Tensor bias = parameter(scope, "bias", {channels}, {}, where);
  const Tensor running_mean = state(scope, "running_mean", {channels});
  const Tensor running_variance = state(scope, "running_var", {channels}, Init::constant(1));
  x = enter(scope, x);
  if (!scope.training() || scope.frozen())
    return (x - running_mean) * (rsqrt(running_variance + kEpsilon) * weight) + bias;

  const auto [y, average, variance, count] = normalize_batch(scope, x, weight, bias, kEpsilon);
  const Tensor rate = kMomentum * greater(count, 1);
  assign(running_mean, running_mean + rate * (average - running_mean));
  assign(running_variance,
         running_variance + rate * (variance * count / maximum(count - 1, 1) - running_variance));
  return y;
}

Tensor self_attention(const Scope& scope, Tensor q, Tensor k, Tensor v, const Attending& how,
                      int64_t context, Where where) {
  const auto as_keys = [&](const char* name, Tensor x) {
    return scope.offset() ? remember(scope, name, x, how, context)
                          : rename(x, how.queries, how.keys, where);
  };
  const Tensor keys = as_keys("key_cache", k);
  return attention(scope, q, keys, as_keys("value_cache", v), how, where);
}

}  // namespace weft
