#include "kernels/view.h"

#include <algorithm>

namespace weft::kernels {

int64_t View::elements() const {
  int64_t count = 1;
  for (int64_t extent : extents) count *= extent;
  return count;
}

bool View::is_dense() const {
  if (elements() == 0) return true;
  int64_t expected = 1;
  for (int d = rank() - 1; d >= 0; --d) {
    if (extents[d] != 1 && strides[d] != expected) return false;
    expected *= extents[d];
  }
  return true;
}

View dense_view(int buffer, DType type, Extents extents, int64_t offset) {
  Extents strides(extents.size());
  int64_t stride = 1;
  for (size_t d = extents.size(); d-- > 0;) {
    strides[d] = stride;
    stride *= std::max<int64_t>(extents[d], 1);
  }
  return {buffer, type, offset, std::move(extents), std::move(strides)};
}

View transposed(View matrices) {
  std::swap(matrices.extents[1], matrices.extents[2]);
  std::swap(matrices.strides[1], matrices.strides[2]);
  return matrices;
}

int collapse(const std::vector<View*>& views, int boundary) {
  const Extents extents = views.front()->extents;
  int kept = 0;
  int new_boundary = 0;
  for (int d = 0; d < static_cast<int>(extents.size()); ++d) {
    if (extents[d] == 1) continue;
    const bool merges = kept > (d < boundary ? 0 : new_boundary) &&
                        std::all_of(views.begin(), views.end(), [&](const View* view) {
                          return view->strides[kept - 1] == view->strides[d] * extents[d];
                        });
    if (!merges) ++kept;
    for (View* view : views) {
      view->extents[kept - 1] = merges ? view->extents[kept - 1] * extents[d] : extents[d];
      view->strides[kept - 1] = view->strides[d];
    }
    if (d < boundary) new_boundary = kept;
  }
  for (View* view : views) {
    view->extents.resize(kept);
    view->strides.resize(kept);
  }
  return new_boundary;
}

}  // namespace weft::kernels
