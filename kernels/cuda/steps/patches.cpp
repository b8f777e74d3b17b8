// The steps of a convolution without cuDNN.
#include "kernels/cuda/axis.h"
#include "kernels/cuda/steps/offers.h"
#include "kernels/cuda/steps/products.h"

namespace weft::kernels::cuda {
namespace {

// Lines [first, first + lines) of the matrix that starts at `view` and has the given pitch.
View matrix(const View& view, int64_t first, int64_t lines, int64_t length, int64_t pitch) {
  return {view.buffer, view.type, view.offset + first * pitch, {1, lines, length}, {0, pitch, 1}};
}

class Patches {
 public:
  Patches(Steps& steps, const Call& call)
      : steps_(steps), convolution_(std::get<Convolution>(call.kernel)) {
    constexpr int64_t kBandElements = 1 << 24;
    const auto [x, w, y] = cudnn::convolution_views(call);
    x_ = x.extents;
    y_ = y.extents;
    taps_ = w.extents[0] * w.extents[1] * w.extents[2];
    const int64_t fit = kBandElements / std::max<int64_t>(y_[2] * pitch(), 1);
    band_rows_ = std::min(y_[0] * y_[1], std::max(fit, convolution_.rows.size));
    const bool folds = convolution_.pass == Convolution::Pass::input_gradient;
    room_ = steps.scratch.take(folds ? DType::f32 : x.type, {band_rows_ * y_[2], pitch()});
    workspace_ = take_cublas_workspace(steps, call.outputs[0].elements());
  }

  // A product of f32 cannot write bf16, so such a result goes by way of f32 sums.
  void forward(const View& x, const View& w, const std::optional<View>& bias, const View& y) {
    const bool narrows = y.type == DType::bf16 && x.type == DType::f32;
    const View room = steps_.scratch.take(DType::f32, {narrows ? room_.extents[0] : 0, y_[3]});
    for_each_band(x, [&](int64_t first, int64_t pixels) {
      const View band = of_y(y, first, pixels);
      if (!narrows) return product({patches(pixels), of_w(w), band, bias});
      const View sums = of_y(room, 0, pixels);
      product({patches(pixels), of_w(w), sums});
      steps_.add(epilogue_of(sums, {.output = band, .bias = bias}));
    });
  }

  void filter_gradient(const View& x, const View& dy, const View& dw) {
    const bool narrows = dw.type == DType::bf16;
    const View sums = of_w(narrows ? steps_.scratch.take(DType::f32, dw.extents) : dw);
    for_each_band(x, [&](int64_t first, int64_t pixels) {
      Product band{transposed(patches(pixels)), of_y(dy, first, pixels), sums};
      if (first > 0) band.addend = sums;
      product(band);
    });
    if (narrows) steps_.copy(sums, of_w(dw));
  }

  // Takes as many rows of dx at a time as one band of patches covers.
  void input_gradient(const View& dy, const View& w, const View& dx) {
    const Axis rows{convolution_.rows, x_[1], y_[1]};
    const auto image_start = [&](int64_t row) { return row / rows.inputs * rows.outputs; };
    const auto end_of = [&](int64_t row) { return image_start(row) + rows.end(row % rows.inputs); };
    const int64_t all = x_[0] * rows.inputs, width = x_[2] * x_[3];
    for (int64_t begin = 0, end = 0; begin < all; begin = end) {
      const int64_t top = image_start(begin) + rows.first(begin % rows.inputs);
      while (end < all && end_of(end) - top <= band_rows_) ++end;
      const int64_t first = top * y_[2];
      const int64_t pixels = end_of(end - 1) * y_[2] - first;
      product({of_y(dy, first, pixels), transposed(of_w(w)), patches(pixels)});
      const int64_t count = (end - begin) * width;
      move(Routine::fold, {convolution_, {room_}, {dx}}, {x_, y_, first, begin * width, count},
           pixels, static_cast<double>(count * size_of(dx.type)));
    }
  }

 private:
  // Unfolds each band and calls visit(first pixel, pixels). An empty y has one empty band.
  template <class Visit>
  void for_each_band(const View& x, Visit visit) {
    const int64_t all = y_[0] * y_[1] * y_[2];
    int64_t first = 0;
    do {
      const int64_t pixels = std::min(room_.extents[0], all - first);
      move(Routine::unfold, {convolution_, {x}, {room_}},
           {x_, y_, first, 0, pixels * pitch() / kPack}, pixels,
           bytes_of(x) * static_cast<double>(pixels) /
               static_cast<double>(std::max<int64_t>(all, 1)));
      visit(first, pixels);
      first += pixels;
    } while (first < all);
  }

  // Between an image and so many lines of patches.
  void move(Routine routine, Call call, Band band, int64_t pixels, double image_bytes) {
    constexpr double kInstructions = 30;  // For each element of the patches.
    if (band.count == 0) return;
    const auto elements = static_cast<double>(pixels * pitch());
    const Work work{0, image_bytes + elements * size_of(room_.type), kInstructions * elements};
    steps_.list.push_back({routine, std::move(call), work, {}, std::move(band)});
  }

  int64_t pitch() const { return round_up(taps_, kPack); }
  View patches(int64_t pixels) const { return matrix(room_, 0, pixels, taps_, pitch()); }
  View of_w(const View& w) const { return matrix(w, 0, taps_, y_[3], y_[3]); }
  View of_y(const View& y, int64_t first, int64_t pixels) const {
    return matrix(y, first, pixels, y_[3], y_[3]);
  }
  void product(const Product& views) { add_product(steps_, views, workspace_); }

  Steps& steps_;
  Convolution convolution_;
  Extents x_, y_;
  int64_t taps_ = 0;       // The elements of one filter.
  int64_t band_rows_ = 0;  // In rows of y, counted through all of its images.
  View room_, workspace_;
};

}  // namespace

void add_patch_products(Steps& steps, const Call& call) {
  const auto& convolution = std::get<Convolution>(call.kernel);
  Patches patches(steps, call);
  const std::vector<View>& in = call.inputs;
  if (convolution.pass == Convolution::Pass::forward) {
    patches.forward(in[0], in[1], convolution.bias ? std::optional(in[2]) : std::nullopt,
                    call.outputs[0]);
  } else if (convolution.pass == Convolution::Pass::input_gradient) {
    patches.input_gradient(in[0], in[1], call.outputs[0]);
  } else {
    patches.filter_gradient(in[0], in[1], call.outputs[0]);
  }
}

}  // namespace weft::kernels::cuda
