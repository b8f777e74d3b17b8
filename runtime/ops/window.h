// The geometry that convolution and pooling share: a window that slides over an image.
#pragma once

#include "runtime/graph/graph.h"

namespace weft {

class ImageWindow {
 public:
  // `image` is [batch, rows, cols, channels].
  ImageWindow(const Shape& image, kernels::Sweep rows, kernels::Sweep cols, const Check& check);

  const Shape& image() const { return image_; }
  // The image's dimensions, with one row and column for each place of the window.
  const Shape& result() const { return result_; }

  // The halos of an operand that is shaped like the image or, if `transposed`, like the result.
  std::vector<Windowed> halos(int operand, bool transposed) const;
  // The sweep along dimension 1 or 2 between one rank's boxes of the two.
  kernels::Sweep between(int dim, const Local& image, const Local& result) const;

 private:
  Shape image_;
  Shape result_;
  std::array<kernels::Sweep, 2> sweeps_;
};

}  // namespace weft
