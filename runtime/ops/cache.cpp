#include "runtime/ops/cache.h"

#include "runtime/graph/graph.h"
#include "runtime/ops/ops.h"
#include "runtime/ops/sources.h"

namespace weft {
namespace {

// cache, x, places -> the cache itself. The op has the cache's dimensions and scope, and so its
// layout: the first operand is the stored tensor and never a copy.
class AppendOp final : public Op {
 public:
  AppendOp(const Shape& cache, std::string position)
      : Op("append_to_cache", {cache}), position_(std::move(position)) {
    differentiable = false;
  }

  void lower(Lowering& lowering) const override {
    Names groups = sharding.dims.names();
    const Names depth = {groups.back()}, keys = {groups[groups.size() - 2]};
    groups.resize(groups.size() - 2);
    const Local& cache = lowering.inputs[0];
    const kernels::View table = cache.grouped({groups, keys, depth}).value();
    kernels::View places = lowering.inputs[2].view;  // The same for every group.
    places.extents.insert(places.extents.begin(), table.extents[0]);
    places.strides.insert(places.strides.begin(), 0);
    lowering.emit(
        kernels::ScatterAdd{.first = cache.range(keys[0]).begin, .addend = true},
        {lowering.grouped(lowering.inputs[1], {groups, {position_}, depth}), places, table},
        {table});
    lowering.outputs[0].view = cache.view;
  }

 private:
  std::string position_;
};

}  // namespace

Tensor append_to_cache(const Scope& scope, Tensor cache, const std::string& keys, Tensor x,
                       const std::string& position) {
  const Check check{"append_to_cache"};
  check.same(cache.shape().without({keys}), x.shape().without({position}));
  const Tensor all = scope.graph().add(std::make_shared<AppendOp>(cache.shape(), position),
                                       {cache, x, token_positions(scope, x.dim(position))},
                                       {{cache.shape()}}, check, &scope)[0];
  assign(cache, all);
  return all;
}

}  // namespace weft
