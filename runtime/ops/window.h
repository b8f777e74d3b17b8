// The geometry that convolution and pooling share: a window that slides along some dimensions.
#pragma once

#include "runtime/graph/graph.h"

namespace weft {

// The elements of the window lie `dilation` apart.
struct Slide {
  kernels::Sweep sweep;
  int64_t dilation = 1;

  int64_t span() const { return (sweep.size - 1) * dilation + 1; }
};

class ImageWindow {
 public:
  // There is a slide for each dimension of `image` from `first` on, as far as they go.
  ImageWindow(const Shape& image, int first, std::vector<Slide> slides, bool rounds_up,
              const Check& check);

  const Shape& image() const { return image_; }
  // The image's dimensions, with one index for each place of the window.
  const Shape& result() const { return result_; }
  int first() const { return first_; }
  int axes() const { return static_cast<int>(slides_.size()); }

  // The halos of an operand that is shaped like the image or, if `transposed`, like the result.
  std::vector<Windowed> halos(int operand, bool transposed) const;
  // The slides between one rank's boxes of the two.
  std::vector<Slide> between(const Local& image, const Local& result) const;

 private:
  Shape image_;
  Shape result_;
  int first_;
  std::vector<Slide> slides_;
};

// The axes of [batch, axes..., channels]. Refuses a shape without one to three.
int axes_of(const Shape& image, const Check& check);
// From a list with one number for all axes, or one for each.
int64_t for_axis(const std::vector<int64_t>& numbers, int axis, int axes, const Check& check);

}  // namespace weft
