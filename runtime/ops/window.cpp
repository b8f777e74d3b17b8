#include "runtime/ops/window.h"

namespace weft {

ImageWindow::ImageWindow(const Shape& image, kernels::Sweep rows, kernels::Sweep cols,
                         const Check& check)
    : image_(image), result_(image), sweeps_{rows, cols} {
  if (image.rank() != 4) {
    check.fail("the image is {}, and should be [batch, rows, cols, channels]", to_string(image));
  }
  for (const int d : {1, 2}) {
    const kernels::Sweep sweep = sweeps_[d - 1];
    const int64_t room = image[d].size + 2 * sweep.padding - sweep.size;
    if (sweep.size < 1 || sweep.stride < 1 || sweep.padding < 0 || sweep.padding >= sweep.size ||
        room < 0) {
      check.fail("a window of {} with stride {} and padding {} does not fit '{}' of {}", sweep.size,
                 sweep.stride, sweep.padding, image[d].name, to_string(image));
    }
    result_ = result_.replace(image[d].name, {{image[d].name, room / sweep.stride + 1}});
  }
}

std::vector<Windowed> ImageWindow::halos(int operand, bool transposed) const {
  std::vector<Windowed> windows;
  for (const int d : {1, 2}) {
    const kernels::Sweep sweep = sweeps_[d - 1];
    windows.push_back(
        {operand, image_[d], image_[d], {sweep.size, sweep.stride, sweep.padding, transposed}});
  }
  return windows;
}

kernels::Sweep ImageWindow::between(int dim, const Local& image, const Local& result) const {
  kernels::Sweep sweep = sweeps_[dim - 1];
  sweep.padding += image.range(image_[dim]).begin - result.range(image_[dim]).begin * sweep.stride;
  return sweep;
}

}  // namespace weft
