// Brings a decoded picture to the size and the channels that a model takes.
#pragma once

#include <span>

#include "runtime/data/pictures/fitting.h"

namespace weft {

// Lays the picture over a background of the given grey, and makes it grey (1) or RGB (3).
Picture flatten(Picture picture, float background, int64_t channels);

// The grey, 0 or 1, that a picture with transparency is best seen against.
float contrasting_background(const Picture& picture);

// A bilinear filter that widens as it shrinks, so that thin lines survive.
Picture resize(Picture picture, int64_t rows, int64_t cols);

// In pixels, from the picture's corner.
struct PictureRegion {
  double top, left, height, width;
};
// Pixels around the region count too, as far as the filter reaches.
Picture resize_region(Picture picture, const PictureRegion& region, int64_t rows, int64_t cols,
                      ResizeFilter filter);

// Decodes one picture of a data set into `pixels`. Without a fitting it is stretched to `shape`.
void decode_to_shape(std::string_view bytes, const std::string& name, const ImageShape& shape,
                     const Fitting& fitting, std::span<float> pixels);

// Whether any pixel is not a grey.
bool has_colour(const Picture& picture);

}  // namespace weft
