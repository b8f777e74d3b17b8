#include "runtime/graph/lowering.h"

#include <algorithm>

namespace weft {

using kernels::View;

View Local::ordered(const Names& names) const {
  View result{view.buffer, view.type, view.offset};
  for (const std::string& name : names) {
    const int d = shape->find(name);
    result.extents.push_back(view.extents[d]);
    result.strides.push_back(view.strides[d]);
  }
  return result;
}

View Local::spread_over(const Local& other) const {
  View result{view.buffer, view.type, view.offset, other.view.extents};
  result.strides.resize(result.rank());
  for (int d = 0; d < result.rank(); ++d) {
    const int mine = shape->find((*other.shape)[d].name);
    result.strides[d] = mine < 0 ? 0 : view.strides[mine];
  }
  return result;
}

std::optional<View> Local::grouped(const std::vector<Names>& groups) const {
  View result{view.buffer, view.type, view.offset};
  for (const Names& group : groups) {
    View merged = ordered(group);
    kernels::collapse({&merged});
    if (merged.rank() > 1 && view.elements() > 0) return std::nullopt;
    result.extents.push_back(merged.elements());
    result.strides.push_back(merged.rank() == 1 ? merged.strides[0] : 1);
  }
  if (view.elements() == 0) return kernels::dense_view(view.buffer, view.type, result.extents);
  return result;
}

kernels::Extents extents_of(const Box& box) {
  kernels::Extents extents(box.size());
  for (size_t d = 0; d < box.size(); ++d) extents[d] = box[d].size();
  return extents;
}

View narrow(View view, int dim, Range range) {
  if (!range.empty()) view.offset += range.begin * view.strides[dim];
  view.extents[dim] = range.size();
  return view;
}

View narrow(View view, const Box& held, const Box& wanted) {
  for (int d = 0; d < view.rank(); ++d) {
    const int64_t begin = wanted[d].begin - held[d].begin;
    view = narrow(std::move(view), d, {begin, begin + wanted[d].size()});
  }
  if (view.elements() == 0) view.offset = 0;
  return view;
}

bool is_matrix(std::optional<View>& view, bool may_be_transposed) {
  if (!view) return false;
  for (const int unit : {2, 1}) {
    const int other = 3 - unit;
    if (unit == 1 && !may_be_transposed) break;
    if (view->extents[unit] > 1 && view->strides[unit] != 1) continue;
    if (view->extents[other] > 1 && view->strides[other] < view->extents[unit]) continue;
    view->strides[unit] = 1;
    if (view->extents[other] <= 1) view->strides[other] = std::max<int64_t>(view->extents[unit], 1);
    return true;
  }
  return false;
}

void Lowering::copy(View from, View to) {
  emit(kernels::Map{kernels::identity_expr()}, {std::move(from)}, {std::move(to)});
}

void Lowering::fill(View to, float value) {
  emit(kernels::Map{kernels::constant_expr(value)}, {}, {std::move(to)});
}

View Lowering::dense(const View& view) {
  View result = view.is_dense()
                    ? kernels::dense_view(view.buffer, view.type, view.extents, view.offset)
                    : temporary(view.type, view.extents);
  if (!view.is_dense()) copy(view, result);
  return result;
}

View Lowering::grouped(const Local& local, const std::vector<Names>& groups) {
  const std::optional<View> view = local.grouped(groups);
  return view ? *view : grouped_copy(local, groups);
}

View Lowering::grouped_copy(const Local& local, const std::vector<Names>& groups) {
  Names order;
  kernels::Extents extents;
  for (const Names& group : groups) {
    order.insert(order.end(), group.begin(), group.end());
    extents.push_back(local.ordered(group).elements());
  }
  const View from = local.ordered(order);
  const View to = temporary(from.type, from.extents);
  copy(from, to);
  return kernels::dense_view(to.buffer, to.type, extents);
}

View Lowering::matrices(const Local& local, const std::vector<Names>& groups) {
  std::optional<View> view = local.grouped(groups);
  return is_matrix(view, true) ? *view : grouped_copy(local, groups);
}

}  // namespace weft
