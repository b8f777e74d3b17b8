// A picture as its file's decoder gives it, and those decoders. Each refuses a damaged file, which
// it calls `name`.
#pragma once

#include "runtime/data/pictures/decode.h"

namespace weft {

struct Raster {
  ImageShape shape;              // Grey or RGB, perhaps with alpha.
  int sample_bytes = 1;          // Two are big-endian.
  std::vector<uint8_t> samples;  // [rows, cols, channels]
  std::string exif;              // Or empty.
};

Raster decode_png(std::string_view bytes, const std::string& name);
// It may come back smaller, but with `enough` pixels or more on each side; 0 keeps all.
Raster decode_jpeg(std::string_view bytes, const std::string& name, int64_t enough);
Raster decode_bmp(std::string_view bytes, const std::string& name);
Raster decode_webp(std::string_view bytes, const std::string& name);

// Refuses more than kMaxPicturePixels. Decoders call it before they allocate.
void check_picture_size(int64_t rows, int64_t cols, const std::string& name);

}  // namespace weft
