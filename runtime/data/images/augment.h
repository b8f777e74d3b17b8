// Varies a training image at random.
#pragma once

#include <span>

#include "layouts/shape.h"
#include "runtime/data/pictures/decode.h"

namespace weft {

// "flip" mirrors half of the images. "crop" pads each side with zeros, by an eighth of the image,
// and cuts the image's size out of that anywhere. The same `key` does the same.
void augment(std::span<float> pixels, const ImageShape& shape, const Names& kinds, uint64_t key);

}  // namespace weft
