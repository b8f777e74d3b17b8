// Between an image and a band of its matrix of patches, for a convolution without cuDNN.

#include "kernels/cuda/windows.cuh"

namespace weft::kernels::cuda {
namespace {

struct Moving {
  Windows windows;
  Array x, patches;
  Index pitch;        // Of the patches: a whole number of packs.
  Index first_pixel;  // Of y, in the patches' first line.
  Index first;        // The first element of x to fold.
  Index count;        // Of packs to unfold, or of elements to fold.
};

// Each row of a window is a run of neighbouring elements of x, cut off at the image's edges.
__global__ void unfold(const Moving p) {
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
__global__ void fold(const Moving p) {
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

}  // namespace

void prepare_patches(LaunchList& list, const Step& step) {
  const auto& convolution = std::get<Convolution>(step.call.kernel);
  const bool folds = step.routine == Routine::fold;
  const View& image = folds ? step.call.outputs[0] : step.call.inputs[0];
  const View& patches = folds ? step.call.inputs[0] : step.call.outputs[0];
  const Band& band = step.band;
  launch_each(list, folds ? fold : unfold, band.count,
              Moving{windows_of(convolution.rows, convolution.cols, band.x, band.y),
                     array_of(list, image), array_of(list, patches), patches.extents[1],
                     band.first_pixel, band.first, band.count});
}

}  // namespace weft::kernels::cuda
