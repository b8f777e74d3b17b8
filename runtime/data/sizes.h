// The numbers that a model and its data are built from.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "layouts/shape.h"

namespace weft {

// A model's keys, after `--set`. An image model also has rows, cols, channels and classes.
class Sizes {
 public:
  explicit Sizes(std::map<std::string, double> values = {}) : values_(std::move(values)) {}

  double real(const std::string& key) const;
  // Refuses a value that is not a whole number, or is below `least`.
  int64_t count(const std::string& key, int64_t least = 1) const;
  // The dimension that has the key's name and value.
  Dim dim(const std::string& key) const { return {key, count(key)}; }
  const std::map<std::string, double>& values() const { return values_; }

 private:
  std::map<std::string, double> values_;
};

}  // namespace weft
