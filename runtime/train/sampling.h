// Chooses a token by its logit.
#pragma once

#include <cstdint>
#include <span>

namespace weft {

struct Sampling {
  double temperature = 0;  // Zero takes the likeliest token.
  int64_t top_k = 0;       // Zero considers all.
  uint64_t seed = 0;
  double top_p = 1;  // Of those, the fewest likeliest ones that have this much probability.
};

// `draw` numbers the random choice, so that every rank makes the same one.
int32_t sample(std::span<const float> logits, const Sampling& sampling, int64_t draw);

}  // namespace weft
