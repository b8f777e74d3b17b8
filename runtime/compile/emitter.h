// Appends kernels and collectives to a draft, marked with where they come from.
#pragma once

#include "layouts/redistribution.h"
#include "runtime/compile/draft.h"
#include "runtime/compile/target.h"
#include "runtime/graph/lowering.h"

namespace weft {

// The op that is being lowered, and how the rules lay it out.
struct Placement {
  const Shape* dims = nullptr;
  Layout layout;
};

class Emitter final : public Lowering {
 public:
  Emitter(Draft& draft, const Item& marks, const Target& target, Placement op = {})
      : draft_(draft), marks_(marks), target_(target), op_(std::move(op)) {}

  kernels::Backend backend() const override { return target_.backend; }
  bool splits(const std::string& dim) const override { return !axes_of(dim).empty(); }
  kernels::Extents fullest(const Names& names) const override;
  kernels::View combine_over(const std::string& dim, Combine how, kernels::View part) override;
  kernels::View temporary(DType type, kernels::Extents extents) override {
    return buffer(Region::arena, type, std::move(extents), 0);
  }
  kernels::View buffer(Region region, DType type, kernels::Extents extents, int64_t offset) {
    kernels::View view =
        kernels::dense_view(static_cast<int>(draft_.buffers.size()), type, std::move(extents));
    draft_.buffers.push_back({region, view.elements() * size_of(type), offset});
    return view;
  }
  void emit(kernels::Kernel kernel, std::vector<kernels::View> reads,
            std::vector<kernels::View> writes) override {
    add().work = kernels::Call{std::move(kernel), std::move(reads), std::move(writes)};
  }
  Item& add() { return draft_.items.emplace_back(marks_); }
  Draft& draft() { return draft_; }

 private:
  const AxisList& axes_of(const std::string& dim) const {
    return op_.layout.splits[op_.dims->find(dim)];
  }

  Draft& draft_;
  const Item& marks_;
  const Target& target_;
  Placement op_;
};

// One step of a redistribution, for one rank.
struct Transfer {
  const Mesh& mesh;
  int rank = 0;
  const Layout& from;
  const Move& move;
  Combine combine = Combine::sum;
  std::string tensor;
  bool early = false;     // See Item.
  bool deferred = false;  // See Item::deferred_bytes.
};

// Packs, communicates and unpacks. Returns what the rank holds afterwards.
Local emit_transfer(Emitter& emitter, const Transfer& transfer, const Local& held);

}  // namespace weft
