// Tokens reach the experts and come back by two look-ups, so the work grows linearly with them.
// Each of a token's choices has a seat: a slot of one expert.
#include "models/routing.h"

#include <algorithm>
#include <cmath>

#include "layouts/messages.h"
#include "models/layers.h"
#include "runtime/ops/scatter.h"

namespace weft {
namespace {

int64_t slots_for(const Scope& scope, const Routing& how, int64_t tokens) {
  // A prompt that is read at once loses no token, just as if it were read token by token.
  if (how.capacity == 0 || scope.offset()) return tokens;
  const double room = how.capacity * static_cast<double>(how.top_k * tokens) /
                      static_cast<double>(how.experts.size);
  return static_cast<int64_t>(std::clamp(std::ceil(room), 1.0, static_cast<double>(tokens)));
}

}  // namespace

Mixed mix_experts(const Scope& router, Tensor x, const Routing& how,
                  const std::function<Tensor(Tensor)>& expert) {
  if (how.top_k > how.experts.size)
    refuse("top_k is {}, and there are only {} experts", how.top_k, how.experts.size);
  // Routing uses its own name, so that it follows the tokens while the experts are split.
  const Dim route{"route", how.experts.size}, choice{"choice", how.top_k};
  const Dim position = x.dim("position");
  const Dim slot{"slot", slots_for(router, how, position.size)};
  const Dim seats{"seat", route.size * slot.size};

  const Tensor logits =
      linear(router, x,
             {.in = {x.dim("embed")}, .out = {route}, .init = Init::normal(0.02F), .bias = false});
  const Tensor probabilities = softmax(cast(logits, DType::f32), route);
  const Tensor experts = top_k(probabilities, route, choice).indices;
  const Tensor chosen = one_hot(experts, route);
  Tensor weights = sum(chosen * probabilities, {route});
  if (how.normalizes) weights = weights / sum(weights, {choice});

  // A seat of -1 is none, and looking it up gives zeros.
  const Tensor wanted = sum(chosen, {choice});
  const Tensor queued = sum(chosen * cumsum(wanted, position), {route}) - 1;
  const Tensor seat =
      cast(where(less(queued, slot.size), experts * slot.size + queued, -1), DType::i32);
  const Tensor numbers = broadcast(range(router, position) + 1, seat.shape());
  const Tensor token = cast(scatter_sum(numbers, seat, {position, choice}, seats) - 1, DType::i32);

  const Tensor sent = gather(x, split(token, seats, route, slot), position);
  const Tensor results =
      expert(rename(transpose(sent, {route, "batch", slot, "embed"}), route, how.experts));
  const Tensor seated = merge(rename(results, how.experts, route), route, slot, seats);
  const Tensor output = sum(gather(seated, seat, seats) * weights, {choice});
  return {transpose(cast(output, results.type()), x.shape().names()), mean(wanted, {position}),
          mean(probabilities, {position})};
}

}  // namespace weft
