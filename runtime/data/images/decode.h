// Decodes PNG and JPEG pictures of every kind into floats.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/data/file_reader.h"

namespace weft {

inline constexpr int64_t kMaxPictureBytes = 256'000'000;
inline constexpr int64_t kMaxPicturePixels = 64'000'000;

// [rows, cols, channels] in [0, 1], upright as its EXIF data says. It is grey or RGB, and 2 or 4
// channels end with an alpha that is not premultiplied.
struct Picture {
  ImageShape shape;
  std::vector<float> values;

  bool has_alpha() const { return shape.channels % 2 == 0; }
  int64_t pixels() const { return shape.rows * shape.cols; }
};

bool is_picture(std::string_view head);
// By its name, or by its content where the name has no extension.
bool is_picture_file(const std::filesystem::directory_entry& entry);

// `name` is for errors. A large picture may come back smaller, but keeps `enough` pixels or more on
// each side; 0 keeps all.
Picture decode_picture(std::string_view bytes, const std::string& name, int64_t enough = 0);

}  // namespace weft
