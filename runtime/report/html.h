// Puts text and pictures into an HTML page.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "runtime/data/dataset.h"

namespace weft {

// Safe between tags and within a quoted attribute.
std::string escape_html(std::string_view text);

// A data: address of a PNG, from [rows, cols, channels] in [0, 1].
std::string picture_address(const ImageShape& shape, std::span<const float> pixels);

}  // namespace weft
