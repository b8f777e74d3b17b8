// Continues a text token by token, with a key/value cache on the devices.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "runtime/engine/engine.h"
#include "runtime/job/job.h"

namespace weft {

struct Sampling {
  double temperature = 0;  // Zero takes the likeliest token.
  int64_t top_k = 0;       // Zero considers all.
  uint64_t seed = 0;
  double top_p = 1;  // Of those, the fewest likeliest ones that have this much probability.
};

// `draw` numbers the random choice, so that every rank makes the same one.
int32_t sample(std::span<const float> logits, const Sampling& sampling, int64_t draw);

// Shapes are static, so the programs are compiled for one prompt's length.
class Generator {
 public:
  // A prompt that is longer than the context loses its start.
  Generator(const Job& job, std::vector<int32_t> prompt, int64_t most_new_tokens);

  // For the job as it is laid out.
  Programs compile(const Job& laid_out, const Target& target) const;

  // Hands each new token to `take` until that returns false or there are enough. When the context
  // is full, its later half is read again from the start. Collective.
  void run(Engine& engine, const Sampling& sampling, const std::function<bool(int32_t)>& take);

 private:
  Results feed(Engine& engine, int program, int64_t first, int64_t offset) const;
  void fill_cache(Engine& engine, int64_t first) const;

  std::vector<int32_t> tokens_;
  int64_t context_;
  int64_t end_;  // The most tokens that there will be.
  // How many tokens each program takes. The first takes one, and gives the logits. The others only
  // fill the cache, so they compute no logits.
  std::vector<int64_t> lengths_ = {1};
};

}  // namespace weft
