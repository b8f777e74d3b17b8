// Makes a small picture of an example, for the report.
#pragma once

#include <span>

#include "runtime/data/pictures/decode.h"

namespace weft {

// The bytes of a PNG of at most 128 pixels a side, from [rows, cols, channels] in [0, 1].
std::string thumbnail(const ImageShape& shape, std::span<const float> pixels);

}  // namespace weft
