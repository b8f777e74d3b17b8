// Which ranks hold which box of a tensor, in a form whose size does not grow with the ranks.
#pragma once

#include <compare>
#include <vector>

#include "layouts/box.h"

namespace weft {

// `parts` ranks that lie `stride` apart, as along an axis of a mesh.
struct RankAxis {
  int parts = 1;
  int stride = 1;

  int place_of(int rank) const { return rank / stride % parts; }
  auto operator<=>(const RankAxis&) const = default;
};

struct DimensionCut {
  int dimension = 0;
  RankAxis axis;
};

struct Spread {
  std::vector<DimensionCut> cuts;  // Each divides the boxes that those before it leave.
  std::vector<RankAxis> replicas;  // Along these, ranks hold the same box.
  int first_rank = 0;              // At place 0 of all of them. On a pipeline's stage it is not 0.
};

struct RankBox {
  int rank = 0;
  Box box;
};

// The pieces of `whole` that overlap `wanted`. It takes time for those alone.
std::vector<RankBox> pieces_in(const Box& whole, const std::vector<DimensionCut>& cuts,
                               int first_rank, const Box& wanted);

}  // namespace weft
