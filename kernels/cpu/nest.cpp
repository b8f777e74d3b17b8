#include "kernels/cpu/nest.h"

namespace weft::kernels::cpu {

Nest::Nest(std::vector<View> views, int row_dim, int col_dim)
    : views_(std::move(views)),
      row_dim_(row_dim),
      col_dim_(col_dim),
      extents_(views_[0].extents),
      steps_(extents_.size(), 1) {
  const int64_t rows = std::max<int64_t>(extents_[row_dim], 1);
  int64_t widest = kBlock;
  for (size_t i = 0; i < views_.size(); ++i) {
    if (!views_[i].is_counter() && row_stride(i) == 1 && col_stride(i) > 1) {
      widest = kBlock / std::min(rows, kLine) / kLine * kLine;
    }
  }
  steps_[col_dim] = std::clamp<int64_t>(extents_[col_dim], 1, widest);
  steps_[row_dim] = std::min(kBlock / steps_[col_dim], rows);
  // Whole cache lines keep the next block aligned.
  for (int64_t fewer = steps_[row_dim]; steps_[row_dim] < rows && 2 * fewer > steps_[row_dim];
       --fewer) {
    if (fewer * steps_[col_dim] % kLine != 0) continue;
    steps_[row_dim] = fewer;
    break;
  }
}

bool Nest::is_plain(size_t i) const {
  const int64_t cols = extents_[col_dim_];
  return views_[i].type == DType::f32 && !views_[i].is_counter() &&
         (cols == 1 || col_stride(i) == 1) &&
         (steps_[row_dim_] == 1 || (steps_[col_dim_] == cols && row_stride(i) == cols));
}

int64_t Nest::blocks(int dim) const {
  int64_t count = 1;
  for (size_t d = dim; d < extents_.size(); ++d) count *= divide_up(extents_[d], steps_[d]);
  return count;
}

Nest::Block Nest::block(int64_t number) const {
  Block block{};
  for (size_t d = extents_.size(); number > 0 && d-- > 0;) {
    const int64_t count = divide_up(extents_[d], steps_[d]);
    block.index[d] = number % count * steps_[d];
    number /= count;
  }
  measure(block);
  return block;
}

void Nest::advance(Block& block) const {
  for (size_t d = extents_.size(); d-- > 0;) {
    block.index[d] += steps_[d];
    if (block.index[d] < extents_[d]) break;
    block.index[d] = 0;
  }
  measure(block);
}

void Nest::measure(Block& block) const {
  block.rows = std::min(steps_[row_dim_], extents_[row_dim_] - block.index[row_dim_]);
  block.cols = std::min(steps_[col_dim_], extents_[col_dim_] - block.index[col_dim_]);
}

void insert_dimension(std::vector<View>& views, int at) {
  for (View& view : views) {
    view.extents.insert(view.extents.begin() + at, 1);
    view.strides.insert(view.strides.begin() + at, 0);
  }
}

void move_dimension(std::vector<View>& views, int from, int to) {
  for (View& view : views) {
    for (Extents* list : {&view.extents, &view.strides}) {
      const int64_t moved = (*list)[from];
      list->erase(list->begin() + from);
      list->insert(list->begin() + to, moved);
    }
  }
}

void sort_dimensions(std::vector<View>& views, size_t leader, int begin, int end) {
  const Extents& strides = views[leader].strides;
  for (int d = begin; d < end; ++d) {
    const auto slowest = std::max_element(strides.begin() + d, strides.begin() + end);
    move_dimension(views, static_cast<int>(slowest - strides.begin()), d);
  }
}

int collapse(std::vector<View>& views, int boundary) {
  std::vector<View*> pointers;
  pointers.reserve(views.size());
  for (View& view : views) pointers.push_back(&view);
  return kernels::collapse(pointers, boundary);
}

}  // namespace weft::kernels::cpu
