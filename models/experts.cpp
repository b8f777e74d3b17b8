#include "models/experts.h"

#include <algorithm>
#include <cmath>

#include "models/layers.h"

namespace weft {

Routed switch_layer(const Scope& scope, Tensor x, const Dim& experts, double capacity,
                    const std::function<Tensor(Tensor)>& expert) {
  // Routing uses its own name, so that it follows the tokens while the experts are split.
  const Dim route{"route", experts.size};
  const Dim position = x.dim("position");
  const auto room = static_cast<int64_t>(std::ceil(capacity * position.size / experts.size));
  // A prompt that is read at once loses no token, just as if it were read token by token.
  const Dim slot{"slot",
                 scope.offset() ? position.size : std::clamp<int64_t>(room, 1, position.size)};

  const Tensor logits =
      linear(scope / "router", x,
             {.in = {x.dim("embed")}, .out = {route}, .init = Init::normal(0.02F), .bias = false});
  const Tensor probabilities = softmax(cast(logits, DType::f32), route);
  const Tensor chosen = one_hot(argmax(probabilities, route), route);
  const Tensor dispatch = chosen * one_hot(cumsum(chosen, position) - 1, slot);

  const Tensor sent = einsum(dispatch, x, {route, "batch", slot, "embed"});
  const Tensor received = rename(expert(rename(sent, route, experts)), experts, route);
  const Tensor gate = sum(probabilities * chosen, {route});
  const Tensor load = mean(chosen, {position}) * mean(probabilities, {position});
  return {einsum(dispatch, received, x.shape().names()) * gate, sum(load, {route}) * experts.size};
}

}  // namespace weft
