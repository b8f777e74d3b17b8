// Adafactor (Shazeer and Stern, 2018), which keeps a variance for each row and column of a matrix.
#include <limits>

#include "runtime/optimizers/formulas.h"

namespace weft {
namespace {

// The dimensions that make up each dimension of a variable in files.
std::vector<Names> file_dimensions(const Variable& variable) {
  std::vector<Names> groups;
  auto name = variable.storage.file_order.begin();
  for (const int64_t size : variable.storage.file_shape) {
    Names& group = groups.emplace_back();
    for (int64_t covered = 1;
         name != variable.storage.file_order.end() && (group.empty() || covered < size); ++name) {
      covered *= variable.shape[variable.shape.find(*name)].size;
      group.push_back(*name);
    }
  }
  return groups;
}

}  // namespace

void adafactor(const ParameterStep& step) {
  constexpr double kTiny = std::numeric_limits<float>::epsilon();
  const Shape& shape = step.weight.shape();
  const Tensor weight = enter(step.scope, step.weight);
  const Tensor g = enter(step.scope, step.gradient) * step.factor;
  const Tensor count = enter(step.scope, step.step.count);
  const auto average_squares = [&](const char* name, const Names& over) {
    const Tensor old = state(step.scope, name, shape.without(over));
    const Tensor next = old + (mean(square(g), over) - old) * pow(count, -0.8);
    assign(old, next);
    return next;
  };
  const auto rms = [&](Tensor x) { return sqrt(mean(square(x), shape.names())); };

  Tensor variance;
  if (const std::vector<Names> dims = file_dimensions(step.variable); dims.size() < 2) {
    variance = average_squares("variance", {});
  } else {
    const Names& rows = dims[dims.size() - 2];
    const Tensor by_row = average_squares("row_variance", dims.back());
    variance =
        by_row / maximum(mean(by_row, rows), kTiny) * average_squares("column_variance", rows);
  }
  const Tensor direction = g * rsqrt(maximum(variance, kTiny * kTiny));
  const Tensor length =
      maximum(rms(weight), 1e-3) * minimum(step.rate, rsqrt(count)) / maximum(rms(direction), 1);
  assign(step.weight, weight * (1 - step.rate * step.decay) - direction * length);
}

}  // namespace weft
