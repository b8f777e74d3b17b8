// Continues a text token by token, with a key/value cache on the devices.
#pragma once

#include <functional>
#include <span>

#include "runtime/engine/engine.h"
#include "runtime/job/job.h"

namespace weft {

struct Sampling {
  double temperature = 0;  // Zero takes the likeliest token.
  int64_t top_k = 0;       // Zero considers all.
  uint64_t seed = 0;
};

// `draw` numbers the random choice, so that every rank makes the same one.
int32_t sample(std::span<const float> logits, const Sampling& sampling, int64_t draw);

// Runs the engine's first program, which is a generating_graph's, and hands each new token to
// `take` until that returns false. When the context is full, its later half is read again from the
// start. Collective.
void generate(Engine& engine, std::vector<int32_t> tokens, int64_t context,
              const Sampling& sampling, const std::function<bool(int32_t)>& take);

// The model on one token, after those before it.
std::unique_ptr<Graph> generating_graph(const Job& job, const Target& target);

}  // namespace weft
