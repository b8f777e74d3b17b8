// Ranks arranged on named axes, and numbered row-major so that the last axis has neighbours.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "layouts/shape.h"

namespace weft {

// Bit a stands for axis a.
using AxisSet = uint32_t;
constexpr AxisSet axis_bit(int axis) { return AxisSet{1} << axis; }

// A rank's place along each axis.
using Coordinates = std::vector<int>;

class Mesh {
 public:
  static constexpr int kMaxAxes = 16;
  static constexpr int kMaxRanks = 1 << 20;

  explicit Mesh(Shape axes = {{"all", 1}}) : axes_(std::move(axes)) {}
  // "data:2,model:8"
  static Mesh parse(std::string_view text);

  const Shape& axes() const { return axes_; }
  int size() const { return static_cast<int>(axes_.elements()); }
  int parts(int axis) const { return static_cast<int>(axes_[axis].size); }
  Names names(AxisSet axes) const;
  // The axes with more than one rank, which are the only ones that layouts mention.
  AxisSet real_axes() const;

  Coordinates coordinates(int rank) const;
  // The ranks that differ from `rank` along `axes` only, ascending.
  std::vector<int> group(int rank, AxisSet axes) const;

 private:
  Shape axes_;
};

std::string to_string(const Mesh& mesh);

}  // namespace weft
