// Puts text and pictures into an HTML page.
#pragma once

#include <string>
#include <string_view>

namespace weft {

// Safe between tags and within a quoted attribute.
std::string escape_html(std::string_view text);

// A data: address of the bytes of a PNG.
std::string png_address(std::string_view png);

}  // namespace weft
