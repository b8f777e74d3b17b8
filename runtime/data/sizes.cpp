#include "runtime/data/sizes.h"

#include <cmath>

#include "layouts/messages.h"

namespace weft {

double Sizes::real(const std::string& key) const {
  if (const auto found = values_.find(key); found != values_.end()) return found->second;
  Names keys;
  for (const auto& entry : values_) keys.push_back(entry.first);
  refuse("the model has no key '{}'. {}", key, suggest(key, keys));
}

int64_t Sizes::count(const std::string& key, int64_t least) const {
  constexpr int64_t kMost = 1 << 24;
  const double value = real(key);
  if (value != std::floor(value) || value < static_cast<double>(least) || value > kMost) {
    refuse("{} is {}, and must be a whole number from {} to {}", key, value, least, kMost);
  }
  return static_cast<int64_t>(value);
}

}  // namespace weft
