// The learning rate over time.
#pragma once

#include <cstdint>
#include <vector>

namespace weft {

struct Schedule {
  enum class Kind : uint8_t { constant, cosine, step, inverse, linear };
  Kind kind = Kind::constant;
  double rate = 0;
  int64_t warmup = 0;
  double gamma = 0;
  int64_t step_size = 1;
  double power = 0;
  double least_rate = 0;                 // Where cosine and linear end.
  std::vector<int64_t> milestones = {};  // If given, they take the place of `step_size`.

  // For `step` of `total`, counting from 1.
  double rate_at(int64_t step, int64_t total) const;
};

}  // namespace weft
