// Slicing, padding, shifting and concatenating: all move a dimension by a constant, with zeros
// where nothing arrives. Split, that is a halo with a window of one element.
#include "runtime/graph/graph.h"
#include "runtime/ops/formula.h"

namespace weft {
namespace {

// Element i of `dim` moves to i + by, in a result where `dim` has its given size.
Tensor move(Tensor x, const Dim& dim, int64_t by, const Check& check);

class OffsetOp final : public Op {
 public:
  OffsetOp(std::string_view op_name, const Shape& shape, const std::string& dim, int64_t by)
      : Op(std::string(op_name), {shape, {{0, dim, dim, {.padding = by}}}}), dim_(dim), by_(by) {}

  Tensors gradient(const Backward& backward) const override {
    return {move(backward.gradient(), backward.inputs[0].dim(dim_), -by_, {name})};
  }

  void lower(Lowering& lowering) const override {
    const Local& x = lowering.inputs[0];
    Local& out = lowering.outputs[0];
    const int d = out.shape->find(dim_);
    const int64_t size = out.box[d].size();
    if (x.box[d].size() == size) {
      out.view = x.view;
      return;
    }
    const int64_t begin = x.box[d].empty() ? 0 : x.box[d].begin + by_ - out.box[d].begin;
    const int64_t end = begin + x.box[d].size();
    lowering.fill(narrow(out.view, d, {0, begin}), 0);
    lowering.copy(x.view, narrow(out.view, d, {begin, end}));
    lowering.fill(narrow(out.view, d, {end, size}), 0);
  }

 private:
  std::string dim_;
  int64_t by_;
};

Tensor move(Tensor x, const Dim& dim, int64_t by, const Check& check) {
  const Shape shape = x.shape().replace(dim.name, {dim});
  return add_op(std::make_shared<OffsetOp>(check.op, shape, dim.name, by), {x}, {shape, x.type()},
                check);
}

}  // namespace

Tensor slice(Tensor x, const std::string& dim, int64_t begin, int64_t size, Where where) {
  const Check check{"slice", where};
  if (begin < 0 || begin + size > check.dim(x.shape(), dim).size) {
    check.fail("{} elements from {} do not fit in '{}' of {}", size, begin, dim,
               to_string(x.shape()));
  }
  return move(x, {dim, size}, -begin, check);
}

Tensor pad(Tensor x, const std::string& dim, int64_t before, int64_t after, Where where) {
  const Check check{"pad", where};
  if (before < 0 || after < 0) check.fail("cannot pad by {} and {}; use slice", before, after);
  return move(x, {dim, before + check.dim(x.shape(), dim).size + after}, before, check);
}

Tensor shift(Tensor x, const std::string& dim, int64_t by, Where where) {
  const Check check{"shift", where};
  return move(x, check.dim(x.shape(), dim), by, check);
}

Tensor concat(const Tensors& parts, const std::string& dim, Where where) {
  const Check check{"concat", where};
  if (parts.empty()) check.fail("there is nothing to join");
  Dim whole{dim, 0};
  for (const Tensor& part : parts) {
    whole.size += check.dim(part.shape(), dim).size;
    check.same(part.shape().without({dim}), parts[0].shape().without({dim}));
  }
  Tensor result;
  int64_t begin = 0;
  for (const Tensor& part : parts) {
    const Tensor placed = move(part, whole, begin, check);
    result = result ? result + placed : placed;
    begin += part.dim(dim).size;
  }
  return cast(result, parts[0].type());
}

}  // namespace weft
