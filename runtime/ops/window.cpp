#include "runtime/ops/window.h"

namespace weft {

ImageWindow::ImageWindow(const Shape& image, int first, std::vector<Slide> slides, bool rounds_up,
                         const Check& check)
    : image_(image), result_(image), first_(first), slides_(std::move(slides)) {
  for (int axis = 0; axis < axes(); ++axis) {
    const Slide& slide = slides_[axis];
    const auto [size, stride, padding] = slide.sweep;
    const Dim& dim = image[first + axis];
    const int64_t room = dim.size + 2 * padding - slide.span();
    if (size < 1 || stride < 1 || slide.dilation < 1 || padding < 0 || room < 0) {
      check.fail("a window of {} with stride {} and padding {} does not fit '{}' of {}",
                 slide.span(), stride, padding, dim.name, to_string(image));
    }
    // One more window, unless it would start beyond the image.
    const bool more =
        rounds_up && room % stride != 0 && (room / stride + 1) * stride < dim.size + padding;
    result_ = result_.replace(dim.name, {{dim.name, room / stride + (more ? 2 : 1)}});
  }
}

std::vector<Windowed> ImageWindow::halos(int operand, bool transposed) const {
  std::vector<Windowed> windows;
  for (int axis = 0; axis < axes(); ++axis) {
    const Slide& slide = slides_[axis];
    const Dim& dim = image_[first_ + axis];
    windows.push_back(
        {operand, dim, dim, {slide.span(), slide.sweep.stride, slide.sweep.padding, transposed}});
  }
  return windows;
}

std::vector<Slide> ImageWindow::between(const Local& image, const Local& result) const {
  std::vector<Slide> slides = slides_;
  for (int axis = 0; axis < axes(); ++axis) {
    kernels::Sweep& sweep = slides[axis].sweep;
    const Dim& dim = image_[first_ + axis];
    sweep.padding += image.range(dim).begin - result.range(dim).begin * sweep.stride;
  }
  return slides;
}

int axes_of(const Shape& image, const Check& check) {
  if (image.rank() < 3 || image.rank() > 5)
    check.fail("{} should be [batch, one to three axes, channels]", to_string(image));
  return image.rank() - 2;
}

int64_t for_axis(const std::vector<int64_t>& numbers, int axis, int axes, const Check& check) {
  if (numbers.size() != 1 && std::ssize(numbers) != axes)
    check.fail("a list has {} numbers, and there are {} axes", numbers.size(), axes);
  const int64_t number = numbers[numbers.size() == 1 ? 0 : axis];
  if (number < 0 || number > 1 << 24) check.fail("{} is no size, stride or padding", number);
  return number;
}

}  // namespace weft
