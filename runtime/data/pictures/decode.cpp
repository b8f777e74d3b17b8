#include "runtime/data/pictures/decode.h"

#include <algorithm>

#include "layouts/messages.h"
#include "runtime/data/pictures/raster.h"
#include "runtime/files/format.h"

namespace weft {
namespace {

// Tag 0x0112 of the first directory of a TIFF structure.
int exif_orientation(std::string_view tiff) {
  if (tiff.size() > 6 && tiff.starts_with("Exif")) tiff.remove_prefix(6);
  const auto number = [&](size_t at, size_t bytes) {
    size_t value = 0;
    for (size_t i = 0; i < bytes && at + bytes <= tiff.size(); ++i) {
      value = value << 8 | static_cast<uint8_t>(tiff[at + (tiff[0] == 'I' ? bytes - 1 - i : i)]);
    }
    return value;
  };
  const size_t directory = number(4, 4);
  for (size_t i = 0; i < number(directory, 2); ++i) {
    const size_t entry = directory + 2 + 12 * i;
    if (number(entry, 2) == 0x0112)
      return number(entry + 8, 2) <= 8 ? std::max(1, static_cast<int>(number(entry + 8, 2))) : 1;
  }
  return 1;
}

// Averages squares of `shrink` pixels a side, so that a photo never exists as floats in full size.
Picture to_upright_floats(const Raster& in, int64_t shrink) {
  const int64_t rows = in.shape.rows / shrink;
  const int64_t cols = in.shape.cols / shrink;
  const int64_t channels = in.shape.channels;
  const int turn = exif_orientation(in.exif);
  const bool transposed = turn >= 5;
  const bool flip_cols = turn == 2 || turn == 3 || turn == 7 || turn == 8;
  const bool flip_rows = turn == 3 || turn == 4 || turn == 6 || turn == 7;
  const auto sample = [&](int64_t i) {
    return in.sample_bytes == 1
               ? static_cast<float>(in.samples[i]) / 255
               : static_cast<float>(in.samples[2 * i] << 8 | in.samples[2 * i + 1]) / 65535;
  };
  Picture out{{transposed ? cols : rows, transposed ? rows : cols, channels},
              std::vector<float>(rows * cols * channels)};
  const int64_t colours = out.has_alpha() ? channels - 1 : channels;
  for (int64_t row = 0; row < rows * shrink; ++row) {
    const int64_t r = flip_rows ? rows - 1 - row / shrink : row / shrink;
    for (int64_t col = 0; col < cols; ++col) {
      const int64_t c = flip_cols ? cols - 1 - col : col;
      float* to = &out.values[(transposed ? c * rows + r : r * cols + c) * channels];
      for (int64_t k = 0, from = (row * in.shape.cols + col * shrink) * channels; k < shrink;
           ++k, from += channels) {
        // The colour of a clear pixel must not tint its neighbours.
        const float alpha = out.has_alpha() ? sample(from + colours) : 1;
        for (int64_t channel = 0; channel < colours; ++channel)
          to[channel] += alpha * sample(from + channel);
        if (out.has_alpha()) to[colours] += alpha;
      }
    }
  }
  const auto area = static_cast<float>(shrink * shrink);
  for (size_t at = 0; at < out.values.size() && (shrink > 1 || out.has_alpha()); at += channels) {
    const float weight = out.has_alpha() ? std::max(out.values[at + colours], 1e-9F) : area;
    for (int64_t channel = 0; channel < channels; ++channel)
      out.values[at + channel] /= channel < colours ? weight : area;
  }
  return out;
}

Raster decode_raster(std::string_view bytes, const std::string& name, int64_t enough) {
  switch (recognize_signature(bytes).format) {
    case Format::png: return decode_png(bytes, name);
    case Format::jpeg: return decode_jpeg(bytes, name, enough);
    case Format::bmp: return decode_bmp(bytes, name);
    case Format::webp: return decode_webp(bytes, name);
    default:
      refuse(
          "{} is {}", name,
          describe_wrong_file(bytes, "a PNG, JPEG, BMP or WebP picture; save it as one of these"));
  }
}

}  // namespace

void check_picture_size(int64_t rows, int64_t cols, const std::string& name) {
  if (rows * cols > kMaxPicturePixels) {
    refuse("{} has {}x{} pixels, and the limit is {}", name, cols, rows,
           format_count(kMaxPicturePixels));
  }
}

Picture decode_picture(std::string_view bytes, const std::string& name, int64_t enough) {
  const Raster raster = decode_raster(bytes, name, enough);
  const int64_t side = std::min(raster.shape.rows, raster.shape.cols);
  return to_upright_floats(raster, enough > 0 ? std::max<int64_t>(side / enough, 1) : 1);
}

}  // namespace weft
