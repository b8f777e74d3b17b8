// Convolution as products with the matrix of patches (im2col), a band of rows at a time, unless
// cuDNN takes it.

#include "kernels/cuda/libraries.h"
#include "kernels/cuda/windows.cuh"

namespace weft::kernels::cuda {
namespace {

struct Band {
  Windows windows;
  Array x, patches;
  Index pitch;        // Of the patches: a whole number of packs.
  Index first_pixel;  // Of y, in the patches' first line.
  Index first;        // The first element of x to fold.
  Index count;        // Of packs to unfold, or of elements to fold.
};

// Each row of a window is a run of neighbouring elements of x, cut off at the image's edges.
__global__ void unfold(const Band p) {
  const Axis& rows = p.windows.rows;
  const Axis& cols = p.windows.cols;
  Index pixel = thread_in_grid();
  if (pixel >= p.count) return;
  Index window_row = split(pixel, p.pitch / kPack) * kPack;
  const Index run = cols.sweep.size * p.windows.channels;
  Index along = split(window_row, run);
  Index image = p.first_pixel + pixel;
  const Index left = cols.start(split(image, cols.outputs)) * p.windows.channels;
  const Index top = rows.start(split(image, rows.outputs));
  const Index width = cols.inputs * p.windows.channels;
  Pack values;
#pragma unroll
  for (int j = 0; j < kPack; ++j) {
    const Index row = top + window_row;
    const Index at = left + along;
    const bool inside =
        window_row < rows.sweep.size && row >= 0 && row < rows.inputs && at >= 0 && at < width;
    values[j] = inside ? p.x.get((image * rows.inputs + row) * width + at) : 0;
    if (++along == run) {
      along = 0;
      ++window_row;
    }
  }
  p.patches.store(thread_in_grid() * kPack, kPack, values);
}

// Each element of x collects its copies in the patches.
__global__ void fold(const Band p) {
  if (thread_in_grid() >= p.count) return;
  const Axis& rows = p.windows.rows;
  const Axis& cols = p.windows.cols;
  const Index channels = p.windows.channels;
  const Index index = p.first + thread_in_grid();
  const Site site = site_of(index, rows.inputs, cols.inputs, channels);
  const Index first_col = cols.first(site.col), end_col = cols.end(site.col);
  const auto* patches = static_cast<const float*>(p.patches.data);
  float sum = 0;
  for (Index row = rows.first(site.row), end = rows.end(site.row); row < end; ++row) {
    for (Index col = first_col; col < end_col; ++col) {
      const Index line = (site.image * rows.outputs + row) * cols.outputs + col - p.first_pixel;
      const Index tap = (site.row - rows.start(row)) * cols.sweep.size + site.col - cols.start(col);
      sum += patches[line * p.pitch + tap * channels + site.channel];
    }
  }
  p.x.set(index, sum);
}

// Lines [first, first + lines) of the matrix that starts at `view` and has the given pitch.
View matrix(const View& view, int64_t first, int64_t lines, int64_t length, int64_t pitch) {
  return {view.buffer, view.type, view.offset + first * pitch, {1, lines, length}, {0, pitch, 1}};
}

View transposed(View view) {
  std::swap(view.extents[1], view.extents[2]);
  std::swap(view.strides[1], view.strides[2]);
  return view;
}

class Planner {
 public:
  Planner(Plan& plan, const Call& call, const Convolution& convolution)
      : plan_(plan),
        scratch_(call),
        room_(convolution_scratch(call, convolution, scratch_)),
        windows_(windows_of(convolution.rows, convolution.cols, room_.x, room_.y)),
        taps_(room_.w[0] * room_.w[1] * room_.w[2]),
        filters_(room_.w[3]) {}

  void forward(const View& x, const View& w, const std::optional<View>& bias, const View& y) {
    for_each_band(x, [&](int64_t first, int64_t pixels) {
      const View band = of_y(y, first, pixels);
      if (!room_.sums) return product({patches(pixels), of_w(w), band, bias});
      const View sums = of_y(*room_.sums, 0, pixels);
      product({patches(pixels), of_w(w), sums});
      plan_epilogue(plan_, sums, {.output = band, .bias = bias});
    });
  }

  void filter_gradient(const View& x, const View& dy, const View& dw) {
    const View sums = of_w(room_.sums.value_or(dw));
    for_each_band(x, [&](int64_t first, int64_t pixels) {
      Product band{transposed(patches(pixels)), of_y(dy, first, pixels), sums};
      if (first > 0) band.addend = sums;
      product(band);
    });
    if (room_.sums) plan_epilogue(plan_, sums, {.output = of_w(dw)});
  }

  // Takes as many rows of dx at a time as one band of patches covers.
  void input_gradient(const View& dy, const View& w, const View& dx) {
    const Axis& rows = windows_.rows;
    const auto image_start = [&](int64_t row) { return row / rows.inputs * rows.outputs; };
    const auto end_of = [&](int64_t row) { return image_start(row) + rows.end(row % rows.inputs); };
    const int64_t all = room_.x[0] * rows.inputs;
    const int64_t width = room_.x[2] * room_.x[3];
    for (int64_t begin = 0, end = 0; begin < all; begin = end) {
      const int64_t top = image_start(begin) + rows.first(begin % rows.inputs);
      while (end < all && end_of(end) - top <= room_.band) ++end;
      const int64_t first = top * room_.y[2];
      const int64_t pixels = end_of(end - 1) * room_.y[2] - first;
      product({of_y(dy, first, pixels), transposed(of_w(w)), patches(pixels)});
      Band band = band_of(dx, first, (end - begin) * width);
      band.first = begin * width;
      launch_each(plan_, fold, band.count, band);
    }
  }

 private:
  // Unfolds each band and calls visit(first pixel, pixels). An empty y has one empty band.
  template <class Visit>
  void for_each_band(const View& x, Visit visit) {
    const int64_t all = room_.y[0] * room_.y[1] * room_.y[2];
    int64_t first = 0;
    do {
      const int64_t pixels = std::min(room_.patches.extents[0], all - first);
      const Band band = band_of(x, first, pixels * pitch() / kPack);
      launch_each(plan_, unfold, band.count, band);
      visit(first, pixels);
      first += pixels;
    } while (first < all);
  }

  int64_t pitch() const { return room_.patches.extents[1]; }
  View patches(int64_t pixels) const { return matrix(room_.patches, 0, pixels, taps_, pitch()); }
  View of_w(const View& w) const { return matrix(w, 0, taps_, filters_, filters_); }
  View of_y(const View& y, int64_t first, int64_t pixels) const {
    return matrix(y, first, pixels, filters_, filters_);
  }
  Band band_of(const View& x, int64_t first_pixel, int64_t count) const {
    return {windows_, array_of(plan_, x), array_of(plan_, room_.patches), pitch(), first_pixel, 0,
            count};
  }
  void product(const Product& views) { plan_product(plan_, views, room_.workspace); }

  Plan& plan_;
  Scratch scratch_;
  ConvolutionScratch room_;
  Windows windows_;
  int64_t taps_;
  int64_t filters_;
};

void plan_patches(Plan& plan, const Call& call) {
  const auto& convolution = std::get<Convolution>(call.kernel);
  Planner planner(plan, call, convolution);
  const std::vector<View>& in = call.inputs;
  if (convolution.pass == Convolution::Pass::forward) {
    planner.forward(in[0], in[1], convolution.bias ? std::optional(in[2]) : std::nullopt,
                    call.outputs[0]);
  } else if (convolution.pass == Convolution::Pass::input_gradient) {
    planner.input_gradient(in[0], in[1], call.outputs[0]);
  } else {
    planner.filter_gradient(in[0], in[1], call.outputs[0]);
  }
}

}  // namespace

void plan_kernel(Plan& plan, const Call& call, const Convolution& /*convolution*/) {
  if (!plan.libraries.cudnn.try_plan(plan, call, plan_patches)) plan_patches(plan, call);
}

}  // namespace weft::kernels::cuda
