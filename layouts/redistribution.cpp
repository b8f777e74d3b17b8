#include "layouts/redistribution.h"

#include <algorithm>

namespace weft {
namespace {

bool is_prefix(const AxisList& a, const AxisList& b) {
  return a.size() <= b.size() && std::equal(a.begin(), a.end(), b.begin());
}

class Planner {
 public:
  Planner(const Shape& shape, const Mesh& mesh, Layout from, const Need& need)
      : shape_(shape), mesh_(mesh), need_(need), now_(std::move(from)), goal_(need.layout) {
    // A rank that holds all of a dimension has every halo already.
    for (const Need::Halo& halo : need.halos) {
      const bool axes_free = (to_set(goal_.splits[halo.dim]) & now_.used_axes()) == 0;
      if (now_.splits[halo.dim].empty() && axes_free) goal_.splits[halo.dim].clear();
    }
  }

  std::vector<Move> plan() && {
    while (cut(std::nullopt) || cut(CollectiveKind::reduce_scatter) || all_reduce() ||
           cut(CollectiveKind::all_to_all)) {
    }
    if (only_gathers_remain()) {
      gather();
    } else {
      const AxisSet axes = now_.split_axes();
      now_.splits = goal_.splits;
      add(CollectiveKind::exchange, axes);
    }
    if (now_.partial != goal_.partial) {
      now_.partial = goal_.partial;
      add(std::nullopt, 0);
    }
    if (!need_.halos.empty()) add_halos();
    return std::move(moves_);
  }

 private:
  void add(std::optional<CollectiveKind> kind, AxisSet axes, int joined = -1, int cut_dim = -1) {
    moves_.push_back({kind, axes, joined, cut_dim, {now_}});
  }

  int dim_ending_with(int axis) const {
    for (int d = 0; d < shape_.rank(); ++d) {
      if (!now_.splits[d].empty() && now_.splits[d].back() == axis) return d;
    }
    return -1;
  }

  // Gives a dimension the next axis that it should have, if `kind` can take that axis from what it
  // does now: replicating, holding partial results, or splitting another dimension.
  bool cut(std::optional<CollectiveKind> kind) {
    for (int d = 0; d < shape_.rank(); ++d) {
      AxisList& axes = now_.splits[d];
      if (axes == goal_.splits[d] || !is_prefix(axes, goal_.splits[d])) continue;
      const int axis = goal_.splits[d][axes.size()];
      const int joined = dim_ending_with(axis);
      const bool possible = !kind ? (now_.used_axes() & axis_bit(axis)) == 0
                            : kind == CollectiveKind::reduce_scatter
                                ? (now_.partial & axis_bit(axis)) != 0
                                : joined >= 0;
      if (!possible) continue;
      if (joined >= 0) now_.splits[joined].pop_back();
      now_.partial &= ~axis_bit(axis);
      axes.push_back(axis);
      add(kind, axis_bit(axis), joined, d);
      return true;
    }
    return false;
  }

  bool all_reduce() {
    const AxisSet axes = now_.partial & ~goal_.partial;
    if (axes == 0) return false;
    now_.partial &= ~axes;
    add(CollectiveKind::all_reduce, axes);
    return true;
  }

  bool only_gathers_remain() const {
    return std::equal(goal_.splits.begin(), goal_.splits.end(), now_.splits.begin(), is_prefix);
  }

  void gather() {
    for (int d = shape_.rank() - 1; d >= 0; --d) {
      while (now_.splits[d] != goal_.splits[d]) {
        const int axis = now_.splits[d].back();
        now_.splits[d].pop_back();
        add(CollectiveKind::all_gather, axis_bit(axis), d);
      }
    }
  }

  bool some_rank_reaches_out(int dim) const {
    for (int rank : mesh_.group(0, to_set(now_.splits[dim]))) {
      const Coordinates place = mesh_.coordinates(rank);
      const Range owned = block_of(shape_[dim].size, now_.splits[dim], mesh_, place);
      if (!owned.contains(need_.box(shape_, mesh_, place)[dim])) return true;
    }
    return false;
  }

  void add_halos() {
    Move move{.after = need_};
    for (const Need::Halo& halo : need_.halos) {
      if (some_rank_reaches_out(halo.dim)) move.axes |= to_set(now_.splits[halo.dim]);
    }
    if (move.axes != 0) move.collective = CollectiveKind::exchange;
    moves_.push_back(std::move(move));
  }

  const Shape& shape_;
  const Mesh& mesh_;
  const Need& need_;
  Layout now_;
  Layout goal_;
  std::vector<Move> moves_;
};

}  // namespace

std::vector<Move> plan_moves(const Shape& shape, const Mesh& mesh, const Layout& from,
                             const Need& to) {
  return Planner(shape, mesh, from, to).plan();
}

}  // namespace weft
