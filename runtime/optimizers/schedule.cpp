#include "runtime/optimizers/schedule.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace weft {

double Schedule::rate_at(int64_t step, int64_t total) const {
  const double ramp = step < warmup ? static_cast<double>(step) / warmup : 1;
  const int64_t done = step - 1;
  switch (kind) {
    case Kind::cosine:
    case Kind::linear: {
      if (done <= warmup) break;
      const double left =
          kind == Kind::linear
              ? static_cast<double>(total - done) / (total - warmup)
              : (1 + std::cos(std::numbers::pi * (done - warmup) / (total - warmup))) / 2;
      return least_rate + (rate - least_rate) * left;
    }
    case Kind::step: {
      const int64_t drops =
          milestones.empty()
              ? done / step_size
              : std::ranges::count_if(milestones, [&](int64_t at) { return at <= done; });
      return ramp * rate * std::pow(gamma, static_cast<double>(drops));
    }
    case Kind::inverse: return ramp * rate * std::pow(1 + gamma * done, -power);
    case Kind::constant: break;
  }
  return ramp * rate;
}

}  // namespace weft
