// Looking up rows of a table, and its transpose. Over a split table each rank finds what it holds,
// and the result is a partial sum.
#include "runtime/graph/graph.h"
#include "runtime/ops/decoder.h"
#include "runtime/ops/ops.h"
#include "runtime/ops/scatter.h"

namespace weft {
namespace {

// The dimensions of a lookup, grouped as its kernels take them.
struct Lookup {
  Names shared;   // In both the table and the index.
  Names row;      // The one that is looked up.
  Names indices;  // In the index alone.
  Names width;    // In the table alone.
};

class ScatterAddOp final : public Op {
 public:
  ScatterAddOp(const Sharding& how, Lookup dims) : Op("scatter_add", how), dims_(std::move(dims)) {}

  Tensors gradient(const Backward& backward) const override {
    return {cast(gather(backward.gradient(), backward.inputs[1], dims_.row[0]), backward.type(0))};
  }

  void lower(Lowering& lowering) const override {
    const Local& table = lowering.outputs[0];
    lowering.emit(kernels::ScatterAdd{table.range(dims_.row[0]).begin},
                  {lowering.grouped(lowering.inputs[0], {dims_.shared, dims_.indices, dims_.width}),
                   lowering.grouped(lowering.inputs[1], {dims_.shared, dims_.indices})},
                  {table.grouped({dims_.shared, dims_.row, dims_.width}).value()});
  }

 private:
  Lookup dims_;
};

Shape arranged(const Shape& dims, const std::vector<Names>& groups) {
  Shape shape;
  for (const Names& group : groups) {
    for (const std::string& name : group) shape.push_back(dims[dims.find(name)]);
  }
  return shape;
}

class GatherOp final : public Op {
 public:
  GatherOp(const Shape& all, Lookup dims) : Op("gather", {all}), dims_(std::move(dims)) {}

  Tensors gradient(const Backward& backward) const override {
    return {add_op(std::make_shared<ScatterAddOp>(sharding, dims_),
                   {backward.gradient(), backward.inputs[1]},
                   {arranged(sharding.dims, {dims_.shared, dims_.row, dims_.width})}, {name})};
  }

  void lower(Lowering& lowering) const override {
    const Local& table = lowering.inputs[0];
    lowering.emit(
        kernels::Gather{table.range(dims_.row[0]).begin},
        {lowering.grouped(table, {dims_.shared, dims_.row, dims_.width}),
         lowering.grouped(lowering.inputs[1], {dims_.shared, dims_.indices})},
        {lowering.outputs[0].grouped({dims_.shared, dims_.indices, dims_.width}).value()});
  }

 private:
  Lookup dims_;
};

void check_index(Tensor index, const Dim& dim, const Check& check) {
  check.countable(dim);
  if (index.type() != DType::i32)
    check.fail("the index is {}; cast it to i32", name_of(index.type()));
  if (index.shape().has(dim.name)) {
    check.fail("the index {} has '{}' itself; rename it", to_string(index.shape()), dim.name);
  }
}

Tensor look_up(Tensor table, Tensor index, const std::string& dim, bool may_stay_in_shards,
               const Check& check) {
  check_index(index, check.dim(table.shape(), dim), check);
  const Shape all = check.united(index.shape(), table.shape());
  Lookup dims{.row = {dim}, .indices = index.shape().without(table.shape().names()).names()};
  dims.shared = index.shape().without(dims.indices).names();
  dims.width = table.shape().without(dims.shared).without(dims.row).names();
  const Shape shape = arranged(all, {dims.shared, dims.indices, dims.width});
  Graph& graph = table.graph();
  const bool stays = may_stay_in_shards && !dims.indices.empty() &&
                     index.shape().elements() <= 2 * table.dim(dim).size &&
                     graph.can_fuse({table, index}, all, dims.width) &&
                     !graph.can_fuse({table, index}, table.shape(), dims.width);
  // A shift by 0 is split like the batch, and then gathered. An input by itself would be read whole
  // by every node.
  if (stays) index = shift(index, dims.indices[0], 0);
  const Tensor found = add_op(std::make_shared<GatherOp>(stays ? table.shape() : all, dims),
                              {table, index}, {shape, table.type()}, check);
  return transpose(found, all.without(dims.row).names());
}

}  // namespace

Tensor gather(Tensor table, Tensor index, const std::string& dim, Where where) {
  return look_up(table, index, dim, false, {"gather", where});
}

Tensor scatter_sum(Tensor updates, Tensor index, const Names& over, const Dim& into, Where where) {
  const Check check{"scatter_sum", where};
  check_index(index, into, check);
  check.has_all(index.shape(), over);
  check.same(check.united(index.shape(), updates.shape()), updates.shape());
  const Lookup dims{.shared = index.shape().without(over).names(),
                    .row = {into.name},
                    .indices = over,
                    .width = updates.shape().without(index.shape().names()).names()};
  const Shape all = updates.shape() + Shape{into};
  check.valid(all);
  return add_op(std::make_shared<ScatterAddOp>(Sharding{all}, dims),
                {updates.type() == DType::i32 ? cast(updates, DType::f32) : updates, index},
                {arranged(all, {dims.shared, dims.row, dims.width})}, check);
}

Tensor gather_in_shards(Tensor table, Tensor index, const std::string& dim, Where where) {
  return look_up(table, index, dim, true, {"gather", where});
}

}  // namespace weft
