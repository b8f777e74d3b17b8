// Evaluates an Expr over a nest: each term in turn over a whole block, which stays in cache.
#pragma once

#include "kernels/cpu/nest.h"
#include "kernels/cpu/patch.h"

namespace weft::kernels::cpu {

class Formula {
 public:
  // The nest's views are `inputs` inputs, then the outputs. Output i takes result i, for each i
  // from `first_stored` on.
  Formula(Expr expr, Nest nest, size_t inputs, int first_stored, const Site& site);

  const Nest& nest() const { return nest_; }
  // The floats that a worker needs.
  int64_t space() const;
  // The block of a view, as it lies in memory.
  Patch patch(size_t view, const Nest::Block& block) const;

  // Works out the terms that are the same at every index. It comes before a worker's first block.
  void start(float* space) const;
  // Returns the first result's rows * cols values.
  const float* evaluate(const Nest::Block& block, float* space) const;

 private:
  static constexpr int kNone = -1;
  static constexpr int64_t kMaxStreams = 12;

  // Where a term's values are.
  struct Home {
    bool scalar = false;
    int view = kNone;   // In the memory of this plain input or output,
    int64_t place = 0;  // or else here in the worker's space.
    Range fetches{};    // Those of `streams_` that are fetched while the term is computed.
  };
  // What a worker knows of a term during a run.
  struct Slot {
    Operand operand;
    int64_t loaded_offset, loaded_rows, loaded_cols;
  };

  std::vector<int> last_uses() const;
  void choose_views(size_t inputs, const std::vector<int>& last_use);
  void choose_places(const std::vector<int>& last_use);
  void spread_fetches();
  void compute(int term, const Nest::Block& block, Slot* slots, float* to) const;

  const Loops& loops_;
  Expr expr_;
  Nest nest_;
  size_t first_output_;
  std::vector<std::byte*> addresses_;  // Of each view.
  std::vector<Home> homes_;            // Of each term.
  std::vector<int> varying_;           // The terms that are not scalars.
  std::vector<int> stored_;            // The results that are not computed in their outputs.
  std::vector<int> streams_;           // The views that are walked in place.
  int64_t space_ = 0;
};

}  // namespace weft::kernels::cpu
