// Parameters and other tensors that outlive a run.
#include <algorithm>

#include "runtime/graph/graph.h"
#include "runtime/ops/ops.h"

namespace weft {
namespace {

int declare(const Scope& scope, const std::string& name, const Shape& shape, const Storage& storage,
            bool trainable, const Check& check) {
  Variable variable{dotted((scope / name).path()), scope.path(), shape, storage, trainable};
  const Graph& graph = scope.graph();
  const bool beneath_adapters = graph.tracing.adapters.rank > 0 && !is_adapter(variable.name);
  if (trainable && (beneath_adapters || scope.offset()))
    variable.type = graph.options().compute_type;

  Storage& filled = variable.storage;
  if (filled.file_order.empty()) filled.file_order = shape.names();
  Shape in_file;
  for (const std::string& dim : filled.file_order) in_file.push_back(check.dim(shape, dim));
  check.valid(in_file);
  check.same(in_file, shape);
  if (filled.file_shape.empty()) filled.file_shape = in_file.sizes();
  int64_t elements = 1;
  for (int64_t size : filled.file_shape) elements *= size;
  if (elements != shape.elements()) {
    check.fail("'{}' is {}, but its shape in files has {} elements", name, to_string(shape),
               elements);
  }
  return scope.graph().declare(variable, check);
}

}  // namespace

Tensor parameter(const Scope& scope, const std::string& name, const Shape& shape,
                 const Storage& storage, Where where) {
  Graph& graph = scope.graph();
  const int number = declare(scope, name, shape, storage, true, {"parameter", where});
  Graph::Stored& stored = graph.stored()[number];
  if (!stored.computed) {
    stored.computed = cast(stored.initial, graph.options().compute_type);
    graph.mark_as_variable(stored.computed, number);
  }
  if (stored.reads.empty() || graph.producer(stored.reads.back().id()).pass != graph.pass) {
    stored.reads.push_back(enter(scope, stored.computed));
  }
  return stored.reads.back();
}

Tensor state(const Scope& scope, const std::string& name, const Shape& shape, Init init,
             Where where) {
  const int number = declare(scope, name, shape, {init}, false, {"state", where});
  return scope.graph().stored()[number].current;
}

void assign(Tensor stored, Tensor value, Where where) {
  const Check check{"assign", where};
  Graph& graph = stored.graph();
  const auto is_it = [&](const Graph::Stored& entry) {
    return entry.initial.id() == stored.id() || entry.current.id() == stored.id();
  };
  const int number = graph.tensor(stored.id()).variable;
  const auto entry =
      number >= 0 ? graph.stored().begin() + number : std::ranges::find_if(graph.stored(), is_it);
  if (entry == graph.stored().end() || !is_it(*entry)) {
    check.fail("{} did not come from state()", to_string(stored.shape()));
  }
  check.same(stored.shape(), value.shape());
  entry->current = transpose(cast(value, entry->variable.type), stored.shape().names());
}

}  // namespace weft
