// Decodes PNG, JPEG, BMP and WebP pictures into floats.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace weft {

inline constexpr int64_t kMaxPictureBytes = 256'000'000;
inline constexpr int64_t kMaxPicturePixels = 64'000'000;

struct ImageShape {
  int64_t rows = 0;
  int64_t cols = 0;
  int64_t channels = 0;
  bool operator==(const ImageShape&) const = default;
};

inline int64_t values_in(const ImageShape& shape) {
  return shape.rows * shape.cols * shape.channels;
}

// [rows, cols, channels] in [0, 1], upright as its EXIF data says. It is grey or RGB, and 2 or 4
// channels end with an alpha that is not premultiplied.
struct Picture {
  ImageShape shape;
  std::vector<float> values;

  bool has_alpha() const { return shape.channels % 2 == 0; }
  int64_t pixels() const { return shape.rows * shape.cols; }
};

// `name` is for errors. A large picture may come back smaller, but keeps `enough` pixels or more on
// each side; 0 keeps all.
Picture decode_picture(std::string_view bytes, const std::string& name, int64_t enough = 0);

}  // namespace weft
