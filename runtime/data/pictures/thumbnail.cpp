#include "runtime/data/pictures/thumbnail.h"

#include <png.h>

#include <algorithm>
#include <cmath>

#include "layouts/box.h"
#include "layouts/messages.h"

namespace weft {

std::string thumbnail(const ImageShape& shape, std::span<const float> pixels) {
  constexpr int64_t kMaxShownSide = 128;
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
  std::string png(size, '\0');
  if (png_image_write_to_memory(&image, png.data(), &size, 0, samples.data(), 0, nullptr) == 0)
    fail("cannot make a PNG: {}", image.message);
  return png.substr(0, size);
}

}  // namespace weft
