// The one planner of collectives: the moves that take a tensor from the layout that it has to the
// boxes that a consumer needs. A plan depends on global shapes alone, so all ranks make the same.
#pragma once

#include <optional>
#include <vector>

#include "layouts/collective_kind.h"
#include "layouts/sharding.h"

namespace weft {

struct Move {
  // Without one the move is local: each rank keeps a part of what it has, and along axes that
  // become partial only the first rank keeps anything.
  std::optional<CollectiveKind> collective;
  AxisSet axes = 0;     // Just one, but for an all-reduce or an exchange.
  int joined_dim = -1;  // The dimension that an all-gather or an all-to-all puts together.
  int cut_dim = -1;     // The one that a reduce-scatter or an all-to-all cuts.
  Need after;
};

// Shrinks first and grows last. What no regular collective can do is left to an exchange, in which
// each rank receives the box that it needs from the members of its group that own it.
std::vector<Move> plan_moves(const Shape& shape, const Mesh& mesh, const Layout& from,
                             const Need& to);

}  // namespace weft
