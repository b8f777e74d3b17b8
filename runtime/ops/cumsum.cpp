// Running sums. The dimension that they run along stays whole.
#include "runtime/graph/graph.h"
#include "runtime/ops/ops.h"

namespace weft {
namespace {

Tensor scan(Tensor x, const std::string& along, bool reverse, const Check& check);

class ScanOp final : public Op {
 public:
  ScanOp(const Shape& shape, const std::string& along, bool reverse)
      : Op("cumsum", {shape.without({along})}), along_(along), reverse_(reverse) {}

  Tensors gradient(const Backward& backward) const override {
    return {scan(backward.gradient(), along_, !reverse_, {name})};
  }

  void lower(Lowering& lowering) const override {
    const Local& out = lowering.outputs[0];
    const Names names = out.shape->names();
    const auto at = names.begin() + out.shape->find(along_);
    const std::vector<Names> groups = {{names.begin(), at}, {along_}, {at + 1, names.end()}};
    lowering.emit(kernels::Scan{reverse_},
                  {lowering.dense(lowering.grouped(lowering.inputs[0], groups))},
                  {lowering.dense(out.grouped(groups).value())});
  }

 private:
  std::string along_;
  bool reverse_;
};

Tensor scan(Tensor x, const std::string& along, bool reverse, const Check& check) {
  check.dim(x.shape(), along);
  return add_op(std::make_shared<ScanOp>(x.shape(), along, reverse), {cast(x, DType::f32)},
                {x.shape()}, check);
}

}  // namespace

Tensor cumsum(Tensor x, const std::string& along, Where where) {
  return scan(x, along, false, {"cumsum", where});
}

}  // namespace weft
