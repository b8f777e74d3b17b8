#include "runtime/graph/tensor.h"

#include "runtime/graph/checks.h"
#include "runtime/graph/graph.h"

namespace weft {

Graph& Tensor::graph() const {
  if (graph_ == nullptr) refuse("a model used a Tensor that was never given a value");
  return *graph_;
}

const Shape& Tensor::shape() const { return graph().tensor(id_).shape; }

DType Tensor::type() const { return graph().tensor(id_).type; }

Dim Tensor::dim(const std::string& name, Where where) const {
  return Check{"dim", where}.dim(shape(), name);
}

Scope Scope::operator/(std::string_view name) const {
  return Scope(*graph_, path_.empty() ? std::string(name) : fmt::format("{}/{}", path_, name));
}

bool Scope::training() const { return graph_->options().training; }

Tensor Scope::real_examples() const { return graph_->tracing.real_examples; }

Tensor Scope::offset() const { return graph_->tracing.offset; }

Tensor Scope::positions() const { return graph_->tracing.positions; }

void Scope::set_positions(Tensor positions) const { graph_->tracing.positions = positions; }

bool Scope::frozen() const {
  return graph_->tracing.adapters.rank > 0 || any_covers(graph_->tracing.frozen, path_);
}

}  // namespace weft
