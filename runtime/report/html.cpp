#include "runtime/report/html.h"

#include <png.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "layouts/box.h"
#include "layouts/messages.h"

namespace weft {
namespace {

constexpr int64_t kMaxShownSide = 128;

std::string base64(std::span<const uint8_t> bytes) {
  constexpr std::string_view kDigits =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string text;
  for (size_t at = 0; at < bytes.size(); at += 3) {
    const size_t count = std::min<size_t>(bytes.size() - at, 3);
    uint32_t group = 0;
    for (size_t i = 0; i < 3; ++i) group = group << 8 | (i < count ? bytes[at + i] : 0);
    for (size_t i = 0; i < 4; ++i) text += i <= count ? kDigits[group >> (18 - 6 * i) & 63] : '=';
  }
  return text;
}

}  // namespace

std::string escape_html(std::string_view text) {
  std::string safe;
  for (const char c : text) {
    switch (c) {
      case '&': safe += "&amp;"; break;
      case '<': safe += "&lt;"; break;
      case '>': safe += "&gt;"; break;
      case '"': safe += "&quot;"; break;
      case '\'': safe += "&#39;"; break;
      default: safe += c;
    }
  }
  return safe;
}

std::string picture_address(const ImageShape& shape, std::span<const float> pixels) {
  const int64_t stride = ceil_div(std::max(shape.rows, shape.cols), kMaxShownSide);
  const int64_t channels = shape.channels >= 3 ? 3 : 1;
  std::vector<uint8_t> samples;
  for (int64_t row = 0; row < shape.rows; row += stride) {
    for (int64_t col = 0; col < shape.cols; col += stride) {
      for (const float value :
           pixels.subspan((row * shape.cols + col) * shape.channels, channels)) {
        samples.push_back(static_cast<uint8_t>(std::lround(std::clamp(value, 0.0F, 1.0F) * 255)));
      }
    }
  }
  png_image image{};
  image.version = PNG_IMAGE_VERSION;
  image.height = ceil_div(shape.rows, stride);
  image.width = ceil_div(shape.cols, stride);
  image.format = channels == 3 ? PNG_FORMAT_RGB : PNG_FORMAT_GRAY;
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(image);
  std::vector<uint8_t> png(size);
  if (png_image_write_to_memory(&image, png.data(), &size, 0, samples.data(), 0, nullptr) == 0)
    fail("cannot make a PNG: {}", image.message);
  return "data:image/png;base64," + base64({png.data(), size});
}

}  // namespace weft
