// Prepares a picture as the image processor of a Hugging Face model does.
#pragma once

#include "runtime/data/pictures/decode.h"
#include "runtime/data/sizes.h"

namespace weft {

// Pillow's numbers.
enum class ResizeFilter : uint8_t { none = 0, bilinear = 2, bicubic = 3 };

// The picture is resized so that the model's size is the share `crop` of it, and its middle is
// kept.
struct Fitting {
  ResizeFilter filter = ResizeFilter::none;  // With none, the model has no such processor.
  double crop = 1;
  bool stretches = true;  // Otherwise it keeps its proportions, and the shorter side decides.

  // From the keys fit_filter, fit_crop and fit_stretch, if the model has them.
  static Fitting of(const Sizes& sizes);
  explicit operator bool() const { return filter != ResizeFilter::none; }
  // The size that `kept` pixels are the middle of.
  int64_t before_crop(int64_t kept) const;
};

// Without a fitting, the picture is stretched to `shape`.
Picture fit(Picture picture, const ImageShape& shape, const Fitting& fitting);

}  // namespace weft
