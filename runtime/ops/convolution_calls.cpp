// The kernel slides a dense window over two axes. Any other axis is unfolded: each of the window's
// places along it, a tap, becomes further channels of a copy. That is done for the first of three
// axes and for dilated ones. With groups it is done for all, and a product for each group remains.
// The copy is made a band at a time, so that it stays small.
#include "runtime/ops/convolution_calls.h"

#include <numeric>

namespace weft {
namespace {

using kernels::Extents;
using kernels::View;
using ConvolutionPass = kernels::Convolution::Pass;

View reshaped(const View& dense, const Extents& extents) {
  return kernels::dense_view(dense.buffer, dense.type, extents, dense.offset);
}

View permuted(const View& view, const std::vector<int>& order) {
  View result{view.buffer, view.type, view.offset};
  for (const int d : order) {
    result.extents.push_back(view.extents[d]);
    result.strides.push_back(view.strides[d]);
  }
  return result;
}

// `count` indices of dimension `d`, from `first` on and `step` apart.
void take_every(View& view, int d, int64_t first, int64_t step, int64_t count) {
  view = narrow(view, d, {first, first + count});
  view.strides[d] *= step;
}

// a[batch, m, k] times b[batch, k, n]. One column would make a poor product, and is a reduction.
void multiply(Lowering& lowering, const View& a, const View& b, const View& out, bool is_thin) {
  if (!is_thin) {
    std::array<std::optional<View>, 3> views = {a, b, out};
    for (std::optional<View>& view : views) is_matrix(view, &view != &views[2]);
    return lowering.emit(kernels::Gemm{}, {*views[0], *views[1]}, {*views[2]});
  }
  const kernels::Expr product{
      {{kernels::Fn::input, {0}}, {kernels::Fn::input, {1}}, {kernels::Fn::mul, {0, 1}}}, {2}};
  View repeated = permuted(b, {0, 2, 1});
  repeated.extents = a.extents;
  repeated.strides[1] = 0;
  lowering.emit(kernels::Reduce{product, kernels::Reduction::sum, 1},
                {permuted(a, {1, 0, 2}), permuted(repeated, {1, 0, 2})}, {permuted(out, {1, 0})});
}

class Unfolding {
 public:
  Unfolding(Lowering& lowering, ConvolutionPass pass, const std::vector<Slide>& slides,
            const Convolved<View>& views)
      : lowering_(lowering),
        pass_(pass),
        slides_(slides),
        axes_(static_cast<int>(slides.size())),
        grouped_(views.x.rank() == axes_ + 3),
        to_image_(pass == ConvolutionPass::input_gradient),
        thin_(grouped_ && views.x.extents.back() == 1 && views.y.extents.back() == 1),
        source_(to_image_ ? views.y : views.x),
        other_(lowering.dense(to_image_ ? views.x : views.y)),
        w_(views.w) {
    for (int axis = 0; axis < axes_; ++axis) {
      if (!grouped_ && slides[axis].dilation == 1 && axes_ - axis <= 2) continue;
      unfolded_.push_back(axis);
      taps_ *= slides[axis].sweep.size;
    }
  }

  void emit() {
    const View in_order = permuted(w_, filter_order());
    const bool writes_w = pass_ == ConvolutionPass::filter_gradient;
    if (unfolded_.empty())
      return emit_band(lowering_.dense(source_), writes_w ? w_ : lowering_.dense(w_), other_);
    const View w = lowering_.temporary(writes_w ? DType::f32 : w_.type, in_order.extents);
    if (!writes_w) lowering_.copy(in_order, w);
    bool first = true;
    for (const Box& band : bands()) {
      const View other = narrow(narrow(other_, 0, band[0]), 1, band[1]);
      const View part = writes_w && !first ? lowering_.temporary(DType::f32, w.extents) : w;
      emit_band(unfold(band), part, other);
      if (part != w) {
        const kernels::Expr add{
            {{kernels::Fn::input, {0}}, {kernels::Fn::input, {1}}, {kernels::Fn::add, {0, 1}}},
            {2}};
        lowering_.emit(kernels::Map{add}, {w, part}, {w});
      }
      first = false;
    }
    if (writes_w) lowering_.copy(w, in_order);
  }

 private:
  bool is_unfolded(int axis) const { return std::ranges::count(unfolded_, axis) > 0; }

  // The taps go before the dimension that is summed over with them. Groups come first, unless each
  // has one channel: those are best left as neighbours.
  std::vector<int> filter_order() const {
    std::vector<int> order;
    for (int axis = 0; axis < axes_; ++axis) {
      if (!is_unfolded(axis)) order.push_back(axis);
    }
    const int channels = w_.rank() - 2;
    if (grouped_ && !thin_) order.push_back(axes_);
    if (to_image_) order.push_back(channels);
    order.insert(order.end(), unfolded_.begin(), unfolded_.end());
    if (thin_) order.push_back(axes_);
    if (!to_image_) order.push_back(channels);
    order.push_back(channels + 1);
    return order;
  }

  // Of the copy for one tap.
  Extents extents_of_copy() const {
    Extents extents = source_.extents;
    for (const int axis : unfolded_) extents[1 + axis] = other_.extents[1 + axis];
    return extents;
  }

  // Ranges of the examples and of the first axis. Even a rank that holds nothing has one.
  std::vector<Box> bands() const {
    constexpr int64_t kBandElements = 1 << 25;
    const Extents extents = extents_of_copy();
    const int64_t examples = extents[0], length = other_.extents[1];
    const int64_t each =
        std::accumulate(extents.begin() + 1, extents.end(), taps_, std::multiplies());
    if (examples == 0 || each == 0) return {{{0, examples}, {0, length}}};
    const int64_t whole = std::max<int64_t>(kBandElements / each, 1);
    const int64_t part = is_unfolded(0) ? ceil_div(length, ceil_div(each, kBandElements))
                                        : std::max<int64_t>(length, 1);
    std::vector<Box> bands;
    for (int64_t example = 0; example < examples; example += whole) {
      for (int64_t at = 0; at == 0 || at < length; at += part)
        bands.push_back(
            {{example, std::min(example + whole, examples)}, {at, std::min(at + part, length)}});
    }
    return bands;
  }

  // Narrows `from` and `to` to the elements that place `tap` of the window joins along an axis.
  // `to` starts at the index `begin`.
  void join_along(int axis, int64_t tap, int64_t begin, View& from, View& to) const {
    const auto [size, stride, padding] = slides_[axis].sweep;
    View& image = to_image_ ? to : from;
    View& result = to_image_ ? from : to;
    // Index o of the result meets index o * stride + shift of the image.
    const int64_t shift =
        tap * slides_[axis].dilation - padding + (to_image_ ? -begin : begin * stride);
    const auto reaching = [&, step = stride](int64_t index) {
      return std::clamp<int64_t>(ceil_div(index - shift, step), 0, result.extents[1 + axis]);
    };
    const int64_t first = reaching(0), count = reaching(image.extents[1 + axis]) - first;
    take_every(image, 1 + axis, first * stride + shift, stride, count);
    take_every(result, 1 + axis, first, 1, count);
  }

  // Gives [n, axes..., all that is summed over], with the groups in the place of filter_order().
  View unfold(const Box& band) {
    Extents extents = extents_of_copy();
    extents[0] = band[0].size();
    if (is_unfolded(0)) extents[1] = band[1].size();
    const int tap_dim = axes_ + (grouped_ && !thin_ ? 2 : 1);
    extents.insert(extents.begin() + tap_dim, taps_);
    View all = lowering_.temporary(source_.type, extents);
    std::vector<std::pair<View, View>> copies;
    int64_t copied = 0;
    for (int64_t tap = 0; tap < taps_; ++tap) {
      View from = narrow(source_, 0, band[0]), to = narrow(all, tap_dim, {tap, tap + 1});
      to.extents.erase(to.extents.begin() + tap_dim);
      to.strides.erase(to.strides.begin() + tap_dim);
      int64_t later = taps_;
      for (const int axis : unfolded_) {
        const int64_t size = slides_[axis].sweep.size;
        later /= size;
        join_along(axis, tap / later % size, axis == 0 ? band[1].begin : 0, from, to);
      }
      copied += to.elements();
      copies.emplace_back(from, to);
    }
    if (copied < all.elements()) lowering_.fill(all, 0);
    for (const auto& [from, to] : copies) lowering_.copy(from, to);
    return all;
  }

  // A dense view with the axes, as [images, rows, cols, channels].
  View as_images(const View& view) const {
    const auto product = [&](int begin, int end) {
      return std::accumulate(&view.extents[begin], view.extents.data() + end, int64_t{1},
                             std::multiplies());
    };
    return reshaped(view,
                    {product(0, std::max(axes_ - 1, 1)), axes_ > 1 ? view.extents[axes_ - 1] : 1,
                     view.extents[axes_], product(axes_ + 1, view.rank())});
  }

  kernels::Sweep sweep_along(int axis) const {
    return axis < 0 || is_unfolded(axis) ? kernels::Sweep() : slides_[axis].sweep;
  }

  // All three are dense.
  void emit_band(const View& source, const View& w, const View& other) {
    const View a = as_images(source), b = as_images(other);
    const kernels::Sweep rows = sweep_along(axes_ - 2), cols = sweep_along(axes_ - 1);
    const auto is_one_to_one = [](const kernels::Sweep& sweep) {
      return sweep.size == 1 && sweep.stride == 1;
    };
    if (is_one_to_one(rows) && is_one_to_one(cols) && rows.padding == 0 && cols.padding == 0 &&
        a.extents[1] == b.extents[1] && a.extents[2] == b.extents[2]) {
      return emit_products(a, w, b);
    }
    const View filters = reshaped(
        w, {rows.size, cols.size, (to_image_ ? b : a).extents[3], (to_image_ ? a : b).extents[3]});
    const bool writes_w = pass_ == ConvolutionPass::filter_gradient;
    lowering_.emit(kernels::Convolution{pass_, rows, cols}, {a, writes_w ? b : filters},
                   {writes_w ? filters : b});
  }

  // Where each pixel of `source` makes the same pixel of `other`.
  void emit_products(const View& source, const View& w, const View& other) {
    const int64_t groups = grouped_ ? source_.extents[axes_ + 1] : 1;
    const int64_t pixels = source.extents[0] * source.extents[1] * source.extents[2];
    const int64_t depth = taps_ * source_.extents.back(), width = other_.extents.back();
    const View a = thin_ ? permuted(reshaped(source, {pixels, depth, groups}), {2, 0, 1})
                         : permuted(reshaped(source, {pixels, groups, depth}), {1, 0, 2});
    const View b = thin_       ? permuted(reshaped(w, {depth, groups, 1}), {1, 0, 2})
                   : to_image_ ? transposed(reshaped(w, {groups, width, depth}))
                               : reshaped(w, {groups, depth, width});
    const View c = permuted(reshaped(other, {pixels, groups, width}), {1, 0, 2});
    if (pass_ == ConvolutionPass::filter_gradient)
      return multiply(lowering_, transposed(a), c, b, thin_);
    multiply(lowering_, a, b, c, thin_);
  }

  Lowering& lowering_;
  ConvolutionPass pass_;
  const std::vector<Slide>& slides_;
  int axes_;
  bool grouped_;
  bool to_image_;
  bool thin_;    // Each group has one channel and one filter.
  View source_;  // The operand that is unfolded: x, or dy where the pass makes dx.
  View other_;   // The other of those two.
  View w_;
  std::vector<int> unfolded_;
  int64_t taps_ = 1;
};

}  // namespace

void emit_convolution(Lowering& lowering, ConvolutionPass pass, const std::vector<Slide>& slides,
                      const Convolved<View>& views) {
  Unfolding(lowering, pass, slides, views).emit();
}

}  // namespace weft
